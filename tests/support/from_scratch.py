"""Transformers as people write them, in unlike styles. None uses seqport's own layers."""

import math

import torch
from torch import nn
from torch.nn import functional as F

from seqport.model import CustomModel
from tests.support import tiny

IDS = {"start_id": 1, "end_id": 2}
SOURCE, TARGET, WIDTH, HEADS, HIDDEN, POSITIONS = 50, 44, 32, 4, 48, 70


def waves(length, width=WIDTH):
    angles = torch.arange(length)[:, None] * torch.exp(
        -math.log(1e4) * torch.arange(0, width, 2) / width
    )
    table = torch.zeros(length, width)
    table[:, 0::2], table[:, 1::2] = angles.sin(), angles.cos()
    return table


def earlier(length):
    return torch.ones(length, length, dtype=torch.bool).tril()


def several(make, count=2):
    return nn.ModuleList(make() for _ in range(count))


class Reference(nn.Module):
    """The tutorial model: masks true where hidden, made from id 0, and probabilities out."""

    class Attention(nn.Module):
        def __init__(self):
            super().__init__()
            self.maps = several(lambda: nn.Linear(WIDTH, WIDTH, bias=False), 4)
            self.norm = nn.LayerNorm(WIDTH)

        def forward(self, x, context, hidden):
            q, k, v = (
                f(y).view(len(y), -1, HEADS, WIDTH // HEADS).transpose(1, 2)
                for f, y in zip(self.maps, (x, context, context), strict=False)
            )
            scores = torch.matmul(q, k.transpose(-1, -2)) / math.sqrt(WIDTH // HEADS)
            scores.masked_fill_(hidden.unsqueeze(1), -1e9)
            mixed = torch.matmul(nn.Softmax(-1)(scores), v).transpose(1, 2).reshape(x.shape)
            return self.norm(x + self.maps[3](mixed))

    class FeedForward(nn.Module):
        def __init__(self):
            super().__init__()
            self.narrow, self.widen = nn.Linear(HIDDEN, WIDTH), nn.Linear(WIDTH, HIDDEN)
            self.activation, self.norm = nn.ReLU(inplace=True), nn.LayerNorm(WIDTH)

        def forward(self, x):
            return self.norm(x + self.narrow(self.activation(self.widen(x))))

    def __init__(self):
        super().__init__()
        self.generator = nn.Linear(WIDTH, TARGET)
        self.cross, self.own, self.reading = (several(self.Attention) for _ in range(3))
        self.decoder_ff, self.encoder_ff = several(self.FeedForward), several(self.FeedForward)
        self.target, self.source = nn.Embedding(TARGET, WIDTH), nn.Embedding(SOURCE, WIDTH)
        self.register_buffer("pe", waves(POSITIONS)[None])

    def forward(self, source, target, _):
        x = self.source(source) * math.sqrt(WIDTH) + self.pe[:, : source.size(1)]
        y = self.target(target) * math.sqrt(WIDTH) + self.pe[:, : target.size(1)]
        padding = source.eq(0).unsqueeze(1)
        future = target.eq(0).unsqueeze(1) | ~earlier(target.size(1))
        for attention, feed_forward in zip(self.reading, self.encoder_ff, strict=True):
            x = feed_forward(attention(x, x, padding))
        for own, cross, feed_forward in zip(self.own, self.cross, self.decoder_ff, strict=True):
            y = feed_forward(cross(own(y, y, future), x, padding))
        return self.generator(y).softmax(-1)


class OnTorch(nn.Module):
    """nn.Transformer, sequence first, with an output tied to its one embedding."""

    def __init__(self, **settings):
        super().__init__()
        self.core = nn.Transformer(WIDTH, HEADS, 2, 2, HIDDEN, **settings)
        self.words, self.places = nn.Embedding(SOURCE, WIDTH), nn.Embedding(POSITIONS, WIDTH)

    def forward(self, source, target, mask):
        x, y = (
            self.words(i.T) + self.places(torch.arange(i.shape[1]))[:, None]
            for i in (source, target)
        )
        padding = {"src_key_padding_mask": ~mask, "memory_key_padding_mask": ~mask}
        hidden = self.core(x, y, tgt_mask=~earlier(len(y)), **padding)
        return F.linear(hidden, self.words.weight).transpose(0, 1)


class Skeleton(nn.Module):
    """Pre-norm blocks around any attention, feed-forward layer and norm."""

    def __init__(self, attention, feed_forward, norm=nn.LayerNorm, absolute=True, finish=None):
        super().__init__()

        def block(*attentions):
            parts = [*attentions, feed_forward()]
            norms = several(lambda: norm(WIDTH), len(parts))
            return nn.ModuleDict({"parts": nn.ModuleList(parts), "norms": norms})

        self.decoder = several(lambda: block(attention(False), attention(True)))
        self.encoder = several(lambda: block(attention(False)))
        self.source, self.target = nn.Embedding(SOURCE, WIDTH), nn.Embedding(TARGET, WIDTH)
        self.last_norms, self.head = several(lambda: norm(WIDTH)), nn.Linear(WIDTH, TARGET)
        self.absolute, self.finish = absolute, finish or (lambda logits: logits)

    def run(self, blocks, x, *contexts):
        assert x.shape[1] <= POSITIONS
        if self.absolute:
            x += waves(x.shape[1])
        for block in blocks:
            for part, norm, context in zip(*block.values(), [*contexts, ()], strict=True):
                x = x + part(norm(x), *context)
        return x

    def forward(self, source, target, mask):
        visible, causal = mask[:, None, None], earlier(target.shape[1])[None, None]
        memory = self.last_norms[0](self.run(self.encoder, self.source(source), [visible]))
        y = self.run(self.decoder, self.target(target), [causal], [visible, memory])
        return self.finish(self.head(self.last_norms[1](y)))


def mlp(activation=nn.GELU):
    return lambda: nn.Sequential(nn.Linear(WIDTH, HIDDEN), activation(), nn.Linear(HIDDEN, WIDTH))


class Packaged(nn.Module):
    def __init__(self, cross):
        super().__init__()
        self.inner = nn.MultiheadAttention(WIDTH, HEADS, batch_first=True)

    def forward(self, x, visible, memory=None):
        context = x if memory is None else memory
        hidden = ~visible.expand(len(x), HEADS, x.shape[1], -1).flatten(0, 1)
        return self.inner(x, context, context, attn_mask=hidden)[0]


class HeadByHead(nn.Module):
    """Each head has layers of its own, and values of another size than its keys."""

    def __init__(self, cross):
        super().__init__()
        self.heads = several(lambda: nn.ModuleList(nn.Linear(WIDTH, n) for n in (6, 6, 8)), 3)
        self.out = nn.Linear(24, WIDTH)

    def forward(self, x, visible, memory=None):
        context, mixed = x if memory is None else memory, []
        for query, key, value in self.heads:
            scores = (query(x) @ key(context).mT * WIDTH**-0.5).masked_fill(
                ~visible[:, 0], -math.inf
            )
            raised = (scores - scores.amax(-1, keepdim=True)).exp()
            mixed.append(raised / raised.sum(-1, keepdim=True) @ value(context))
        return self.out(torch.cat(mixed, -1))


class Convolutions(nn.Module):
    def __init__(self, reach=1):
        super().__init__()
        self.a, self.b = (
            nn.Conv1d(WIDTH, HIDDEN, reach, padding="same"),
            nn.Conv1d(HIDDEN, WIDTH, 1),
        )

    def forward(self, x):
        h = self.a(x.mT)
        return self.b(0.5 * h * (1 + torch.tanh((2 / math.pi) ** 0.5 * (h + 0.044715 * h**3)))).mT


class DeviationNorm(nn.Module):
    """Its epsilon is large, so that taking it for a LayerNorm would show."""

    def __init__(self, width):
        super().__init__()
        self.norm_weight, self.shift = (
            nn.Parameter(torch.ones(width)),
            nn.Parameter(torch.zeros(width)),
        )

    def forward(self, x):
        return (
            self.norm_weight * (x - x.mean(-1, keepdim=True)) / (x.std(-1, keepdim=True) + 0.1)
            + self.shift
        )


class RootMeanSquare(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm_weight = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * self.norm_weight


class SwiGLU(nn.Module):
    def __init__(self):
        super().__init__()
        self.both, self.down = nn.Linear(WIDTH, 2 * HIDDEN, False), nn.Linear(HIDDEN, WIDTH, False)

    def forward(self, x):
        up, gate = self.both(x).chunk(2, -1)
        return self.down(up * F.silu(gate))


class GroupedRotary(nn.Module):
    """Two key heads, and rotary positions by halves, in self-attention alone."""

    def __init__(self, cross):
        super().__init__()
        self.q, self.kv, self.out = (nn.Linear(WIDTH, WIDTH, False) for _ in range(3))

    def turn(self, x):
        angles = torch.outer(torch.arange(x.shape[2]), 1 / 5e4 ** (torch.arange(0, 8, 2) / 8))
        a, b = x.chunk(2, -1)
        return x * angles.cos().repeat(1, 2) + torch.cat([-b, a], -1) * angles.sin().repeat(1, 2)

    def forward(self, x, visible, memory=None):
        parts = self.q(x), *self.kv(x if memory is None else memory).chunk(2, -1)
        q, k, v = (part.unflatten(2, (-1, 8)).transpose(1, 2) for part in parts)
        if memory is None:
            q, k = self.turn(q), self.turn(k)
        mixed = F.scaled_dot_product_attention(q, k, v, visible, enable_gqa=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class EinsumRotary(nn.Module):
    """One key head, and half of each head turned in place as complex numbers, everywhere."""

    def __init__(self, cross):
        super().__init__()
        self.q, self.kv, self.out = (
            nn.Linear(WIDTH, WIDTH),
            nn.Linear(WIDTH, 16),
            nn.Linear(WIDTH, WIDTH),
        )

    def turn(self, x):
        angles = torch.outer(torch.arange(x.shape[1]), torch.tensor([1, 0.01]))[:, None]
        pairs = torch.view_as_complex(x[..., :4].unflatten(3, (2, 2)).contiguous())
        x = x.clone()
        x[..., :4] = torch.view_as_real(
            pairs * torch.polar(torch.ones_like(angles), angles)
        ).flatten(3)
        return x

    def forward(self, x, visible, memory=None):
        k, v = self.kv(x if memory is None else memory).unflatten(2, (8, 2)).unbind(3)
        q, k = self.turn(self.q(x).unflatten(2, (HEADS, 8))), self.turn(k[:, :, None])[:, :, 0]
        scores = torch.einsum("bjd,bihd->bhij", k, q / 3).masked_fill(~visible, -1e4)
        return self.out(torch.einsum("bjd,bhij->bihd", v, scores.softmax(-1)).flatten(2))


class Fused(nn.Module):
    """One projection for queries, keys and values, interleaved by head. `tweak` alters scores."""

    def __init__(self, cross, tweak=lambda scores: scores):
        super().__init__()
        self.qkv, self.out = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.tweak = (lambda scores: scores) if cross else tweak

    def forward(self, x, visible, memory=None):
        q, k, v = self.qkv(x).unflatten(2, (HEADS, 3, -1)).permute(3, 0, 2, 1, 4)
        if memory is not None:
            _, k, v = self.qkv(memory).unflatten(2, (HEADS, 3, -1)).permute(3, 0, 2, 1, 4)
        weights = self.tweak(q @ k.mT / 8**0.5).masked_fill(~visible, -math.inf).softmax(-1)
        return self.out((weights @ v).transpose(1, 2).flatten(2))


def tweaked(tweak):
    return Skeleton(lambda cross: Fused(cross, tweak), mlp())


def distances(scores):
    places = torch.arange(scores.shape[-1])
    return (places - places[:, None]).abs()


STYLES = {
    "reference": Reference,
    "nn.Transformer": OnTorch,
    "MultiheadAttention": lambda: Skeleton(Packaged, mlp(), finish=lambda x: x.log_softmax(-1)),
    "head-by-head": lambda: Skeleton(HeadByHead, Convolutions),
    "fused": lambda: Skeleton(Fused, mlp(nn.ReLU), DeviationNorm),
    "llama": lambda: Skeleton(GroupedRotary, SwiGLU, RootMeanSquare, absolute=False),
    "einsum": lambda: Skeleton(EinsumRotary, mlp(nn.SiLU), DeviationNorm, absolute=False),
}


@torch.no_grad()
def make(build, gain=2.0):
    """With a gain of 1, the layers do so little that every output is one token."""
    model = build()
    tiny.randomize(model, seed=5 if isinstance(model, OnTorch) else 3)  # seeds that vary the tokens
    for weight in model.parameters():
        weight *= gain if weight.dim() > 1 else 1
    for module in model.modules():
        if isinstance(module, nn.Embedding) and not isinstance(model, Reference):
            module.weight *= 3 / gain
    return model


def discovered(build, precision):
    return CustomModel.from_module(make(build, gain=2 if precision == "fp32" else 1))


@torch.no_grad()
def greedy(model, source, steps, banned=()):
    """The model's own greedy tokens, from start id 1 to end id 2."""
    ids, target = torch.tensor([source]), [1]
    while len(target) <= steps and target[-1] != 2:
        scores = model(ids, torch.tensor([target]), torch.ones_like(ids, dtype=torch.bool))[0, -1]
        scores[list(banned)] = -math.inf
        target.append(int(scores.argmax()))
    return [token for token in target[1:] if token != 2]
