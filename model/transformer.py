"""The encoder-decoder Transformer, with a full pass and a cached step that share their layers.

Every mask is true where attention is allowed.
"""

from collections.abc import Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from seqport.model.config import Config, StackName
from seqport.model.layers import (
    CrossAttention,
    FeedForward,
    KeyValue,
    PredictionHead,
    SelfAttention,
    Viewpoint,
    make_norm,
    score_bias,
    soft_cap,
)
from seqport.model.positions import (
    PositionalEncoding,
    RelativePositionBias,
    RotaryEmbedding,
    Rotation,
)

PAD_ID = 0


def padding_mask(ids: Tensor, pad_id: int = PAD_ID) -> Tensor:
    return ids != pad_id


def causal_mask(positions: Tensor) -> Tensor:
    """[length] -> [1, length, length]. It also hides padding, which comes last."""
    return (positions <= positions[:, None])[None]


class Embeddings(nn.Module):
    def __init__(self, config: Config, vocab: int) -> None:
        super().__init__()
        self.lut = nn.Embedding(vocab, config.d_model)
        self.scale = config.d_model**0.5 if config.scale_embeddings else 1.0

    def forward(self, ids: Tensor) -> Tensor:
        return self.lut(ids) * self.scale


class EncoderLayer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mha = SelfAttention(config)
        self.ffn = FeedForward(config)

    def forward(self, x: Tensor, view: Viewpoint) -> Tensor:
        x, _ = self.mha(x, view)
        return self.ffn(x)


class DecoderLayer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.self_mha = SelfAttention(config)
        self.cross_mha = CrossAttention(config, config.of("encoder").d_model)
        self.ffn = FeedForward(config)

    def forward(
        self,
        x: Tensor,
        target_view: Viewpoint,
        memory: KeyValue,
        source_view: Viewpoint,
        cache: KeyValue | None = None,
        slots: Tensor | None = None,
    ) -> tuple[Tensor, KeyValue]:
        x, cache = self.self_mha(x, target_view, cache, slots)
        return self.ffn(self.cross_mha(x, memory, source_view)), cache


class Stack(nn.Module):
    """What the encoder and the decoder have in common: everything around their layers."""

    no_bias: Tensor

    def __init__(self, config: Config, name: StackName, vocab: int, depth: int) -> None:
        super().__init__()
        self.config, self.depth, kind = config, depth, config.positions
        self.emb = Embeddings(config, vocab)
        self.pos = PositionalEncoding(config) if kind in ("sinusoidal", "stored") else None
        self.rotary = RotaryEmbedding(config) if kind == "rotary" else None
        self.relative: RelativePositionBias | nn.ModuleList | None = None
        if kind == "relative":
            tables = [RelativePositionBias(config, name == "encoder") for _ in range(depth)]
            self.relative = nn.ModuleList(tables) if config.relative_per_layer else tables[0]
        self.emb_norm = (
            make_norm(config) if config.embedding_norm in (True, name) else nn.Identity()
        )
        self.dropout = nn.Dropout(config.dropout)
        self.norm = make_norm(config) if config.final_norm in (True, name) else nn.Identity()
        self.register_buffer("no_bias", torch.zeros(()), persistent=False)

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        x = self.emb(ids)
        return self.dropout(self.emb_norm(self.pos(x, positions) if self.pos else x))

    def viewpoints(
        self, positions: Tensor, key_positions: Tensor, mask: Tensor
    ) -> Iterator[Viewpoint]:
        """Yield each layer's, for its self-attention."""
        if isinstance(self.relative, nn.ModuleList):
            for table in self.relative:
                yield Viewpoint(score_bias(mask, table(positions, key_positions)))
            return
        bias = self.relative(positions, key_positions) if self.relative else self.no_bias
        rotation = self.rotary(positions) if self.rotary else None
        yield from [Viewpoint(score_bias(mask, bias), rotation)] * self.depth


class Encoder(Stack):
    def __init__(self, config: Config) -> None:
        own = config.of("encoder")
        super().__init__(own, "encoder", config.source_vocab, config.encoder_layers)
        self.layers = nn.ModuleList(EncoderLayer(own) for _ in range(self.depth))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """[batch, source] -> [batch, source, d_model]"""
        positions = torch.arange(ids.shape[1], device=ids.device)
        x = self.embed(ids, positions[None])
        views = self.viewpoints(positions[None], positions, _for_each_query(mask, ids))
        for layer, view in zip(self.layers, views, strict=True):
            x = layer(x, view)
        return self.norm(x)


class Decoder(Stack):
    def __init__(self, config: Config) -> None:
        super().__init__(config, "decoder", config.target_vocab, config.decoder_layers)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(self.depth))
        activation = config.prediction_head
        self.head = PredictionHead(config, activation) if activation else None

    @property
    def last_norm(self) -> nn.Module:
        """The one whose output the generator reads, which may be an identity."""
        return self.head.norm if self.head else self.norm

    def forward(self, ids: Tensor, memory: Sequence[KeyValue], source_mask: Tensor) -> Tensor:
        """[batch, target] -> [batch, target, d_model]"""
        positions = torch.arange(ids.shape[1], device=ids.device)
        x = self.embed(ids, positions[None])
        views = self.viewpoints(positions[None], positions, causal_mask(positions))
        source_view = self._source_view(ids, positions[None], source_mask)
        for layer, view, source in zip(self.layers, views, memory, strict=True):
            x, _ = layer(x, view, source, source_view)
        return self._finish(x)

    def step(
        self,
        tokens: Tensor,  # [batch, beams]
        positions: Tensor,  # [batch]
        slots: Tensor,  # [batch]: the first free slot, from which a sentence's beams are written
        source_mask: Tensor,  # [batch, source]
        target_mask: Tensor,  # [batch, beams, cache]: a beam's own slot and its ancestors'
        memory: Sequence[KeyValue],
        cache: Sequence[KeyValue],
    ) -> tuple[Tensor, list[KeyValue]]:
        """Decode one position. A sentence's beams are its queries, and share one cache."""
        slot_positions = target_mask.cumsum(2) - 1  # a beam sees one slot for each position
        x = self.embed(tokens, positions[:, None])
        views = self.viewpoints(positions[:, None], slot_positions, target_mask)
        source_view = self._source_view(tokens, positions[:, None], source_mask)
        written = []
        for layer, view, source, past in zip(self.layers, views, memory, cache, strict=True):
            x, present = layer(x, view, source, source_view, past, slots)
            written.append(present)
        return self._finish(x), written

    def cross_rotation(self, positions: Tensor) -> Rotation | None:
        return self.rotary(positions) if self.rotary and self.config.rotary_cross else None

    def _finish(self, x: Tensor) -> Tensor:
        return self.head(self.norm(x)) if self.head else self.norm(x)

    def _source_view(self, ids: Tensor, positions: Tensor, mask: Tensor) -> Viewpoint:
        bias = score_bias(_for_each_query(mask, ids), self.no_bias)
        return Viewpoint(bias, self.cross_rotation(positions))


class Generator(nn.Module):
    """Gives logits: probabilities are mostly near zero, where wrong and right look alike."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.linear = nn.Linear(config.d_model, config.target_vocab, config.generator_bias)
        self.scale = config.d_model**-0.5 if config.scale_output else 1.0
        self.cap = config.logit_cap

    def forward(self, x: Tensor) -> Tensor:
        return soft_cap(self.linear(x * self.scale), self.cap)


class Transformer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.generator = Generator(config)

    def encode(self, source: Tensor, source_mask: Tensor) -> list[KeyValue]:
        """Return the memory: the keys and values that each decoder layer reads the source by."""
        encoded = self.encoder(source, source_mask)
        layers = cast(Sequence[DecoderLayer], self.decoder.layers)
        positions = torch.arange(source.shape[1], device=source.device)
        rotation = self.decoder.cross_rotation(positions[None])
        return [layer.cross_mha.project(encoded, rotation) for layer in layers]

    def forward(self, source: Tensor, target: Tensor, source_mask: Tensor | None = None) -> Tensor:
        """[batch, source] and [batch, target] ids -> [batch, target, vocabulary] logits"""
        if source_mask is None:
            source_mask = padding_mask(source)
        return self.generator(self.decoder(target, self.encode(source, source_mask), source_mask))


def make_model(
    source_vocab: int,
    target_vocab: int,
    d_model: int = 512,
    heads: int = 8,
    d_ff: int = 2048,
    layers: int = 6,
    dropout: float = 0.1,
) -> Transformer:
    """Build the reference Transformer, ready to train."""
    config = Config(source_vocab, target_vocab, d_model, heads, d_ff, layers, layers, None, dropout)
    model = Transformer(config)
    for parameter in model.parameters():
        if parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)
    return model


def _for_each_query(mask: Tensor, queries: Tensor) -> Tensor:
    """[batch, keys] -> [batch, queries, keys]; fused attention does not broadcast that axis."""
    return mask[:, None].expand(-1, queries.shape[1], -1)
