"""Export a Transformer written from scratch, with its own names, and gate it on its own forward.

python examples/custom_model.py build/custom
"""

import sys

import torch
from torch import Tensor, nn

from seqport import SearchOptions, Translator
from seqport.eval import evaluate
from seqport.model import Config, CustomModel
from seqport.pipeline import export

VOCABULARY, WIDTH, HEADS, HIDDEN, LAYERS, POSITIONS = 40, 32, 4, 48, 2, 128


class Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln = nn.LayerNorm(WIDTH)
        self.q, self.kv = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, mask: Tensor, context: Tensor | None = None) -> Tensor:
        normed = self.ln(x)
        parts = self.q(normed), *self.kv(normed if context is None else context).chunk(2, dim=-1)
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, mask)
        return x + self.out(attended.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self, reads: bool) -> None:
        super().__init__()
        self.own, self.other = Attention(), Attention() if reads else None
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)
        )

    def forward(self, x: Tensor, mask: Tensor, *memory: Tensor) -> Tensor:
        x = self.own(x, mask)
        if self.other:
            x = self.other(x, *memory)
        return x + self.mlp(x)


class Mine(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.source, self.target = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Parameter(torch.randn(POSITIONS, WIDTH))
        self.reader = nn.ModuleList(Block(reads=False) for _ in range(LAYERS))
        self.writer = nn.ModuleList(Block(reads=True) for _ in range(LAYERS))
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor) -> Tensor:
        memory = self.source(source) + self.places[: source.shape[1]]
        x = self.target(target) + self.places[: target.shape[1]]
        visible = source_mask[:, None, None]
        earlier = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).tril()
        for block in self.reader:
            memory = block(memory, visible)
        for block in self.writer:
            x = block(x, earlier, visible, memory)
        return self.head(x)


def describe(mine: Mine) -> CustomModel:
    """The part that you write: the architecture's settings, and a table of names."""
    config = Config(
        source_vocab=VOCABULARY,
        target_vocab=VOCABULARY,
        d_model=WIDTH,
        heads=HEADS,
        d_ff=HIDDEN,
        encoder_layers=LAYERS,
        decoder_layers=LAYERS,
        norm_first=True,
        positions="stored",
        max_positions=POSITIONS,
        activation="gelu",
        attention_bias=True,
        scale_embeddings=False,
    )
    names: dict[str, str | tuple[str, ...] | None] = {
        "source": "encoder.emb.lut",
        "target": "decoder.emb.lut",
        "places": "encoder.pos.pe",  # the decoder shares it, unless it has its own
        "head": "generator.linear",
    }
    for my, its in (
        ("reader.*.own", "encoder.layers.*.mha"),
        ("writer.*.own", "decoder.layers.*.self_mha"),
        ("writer.*.other", "decoder.layers.*.cross_mha"),
    ):
        names |= {f"{my}.ln": f"{its}.norm", f"{my}.q": f"{its}.W_Q", f"{my}.out": f"{its}.linear"}
        names[f"{my}.kv"] = f"{its}.W_K", f"{its}.W_V"
    for my, its in (
        ("reader.*.mlp", "encoder.layers.*.ffn"),
        ("writer.*.mlp", "decoder.layers.*.ffn"),
    ):
        names |= {f"{my}.0": f"{its}.norm", f"{my}.1": f"{its}.w1", f"{my}.3": f"{its}.w2"}
    return CustomModel(config, mine.state_dict(), names, forward=mine.eval())


if __name__ == "__main__":
    torch.manual_seed(0)
    model, bundle = describe(Mine()), sys.argv[1]  # untrained: load your weights here
    export(model, bundle, start_id=1, end_id=2)  # source_vocab= and target_vocab= give it text
    options = SearchOptions(beams=4, max_new_tokens=12)
    print(Translator(bundle).translate(["5 9 14 3"], options)[0].text)
    lines = ["5 9 14 3", "7 7 21 30 8"]
    print(evaluate(bundle, lines, [lines], model=model, options=options).verdict)
