"""The encoder-decoder Transformer, with a full pass and a cached step that share their layers.

Every mask is true where attention is allowed.
"""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from seqport.model.config import Config
from seqport.model.layers import (
    CrossAttention,
    FeedForward,
    KeyValue,
    SelfAttention,
    make_norm,
    score_bias,
)
from seqport.model.positions import PositionalEncoding, RelativePositionBias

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

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        x, _ = self.mha(x, bias)
        return self.ffn(x)


class DecoderLayer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.self_mha = SelfAttention(config)
        self.cross_mha = CrossAttention(config)
        self.ffn = FeedForward(config)

    def forward(
        self,
        x: Tensor,
        target_bias: Tensor,
        memory: KeyValue,
        source_bias: Tensor,
        cache: KeyValue | None = None,
        slots: Tensor | None = None,
    ) -> tuple[Tensor, KeyValue]:
        x, cache = self.self_mha(x, target_bias, cache, slots)
        return self.ffn(self.cross_mha(x, memory, source_bias)), cache


class Stack(nn.Module):
    """What the encoder and the decoder have in common: everything around their layers."""

    no_bias: Tensor

    def __init__(self, config: Config, vocab: int, bidirectional: bool) -> None:
        super().__init__()
        relative = config.positions == "relative"
        self.emb = Embeddings(config, vocab)
        self.pos = None if relative else PositionalEncoding(config)
        self.relative = RelativePositionBias(config, bidirectional) if relative else None
        self.emb_norm = make_norm(config) if config.embedding_norm else nn.Identity()
        self.dropout = nn.Dropout(config.dropout)
        self.norm = make_norm(config) if config.final_norm else nn.Identity()
        self.register_buffer("no_bias", torch.zeros(()), persistent=False)

    def embed(
        self, ids: Tensor, positions: Tensor, key_positions: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the first layer's input, and the bias that every layer's self-attention adds."""
        x = self.emb(ids)
        if self.pos is not None:
            x = self.pos(x, positions)
        bias = self.relative(positions, key_positions) if self.relative else self.no_bias
        return self.dropout(self.emb_norm(x)), score_bias(mask, bias)


class Encoder(Stack):
    def __init__(self, config: Config) -> None:
        super().__init__(config, config.source_vocab, bidirectional=True)
        self.layers = nn.ModuleList(EncoderLayer(config) for _ in range(config.encoder_layers))

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """[batch, source] -> [batch, source, d_model]"""
        positions = torch.arange(ids.shape[1], device=ids.device)
        x, bias = self.embed(ids, positions[None], positions, _for_each_query(mask, ids))
        for layer in self.layers:
            x = layer(x, bias)
        return self.norm(x)


class Decoder(Stack):
    def __init__(self, config: Config) -> None:
        super().__init__(config, config.target_vocab, bidirectional=False)
        self.layers = nn.ModuleList(DecoderLayer(config) for _ in range(config.decoder_layers))

    def forward(self, ids: Tensor, memory: Sequence[KeyValue], source_mask: Tensor) -> Tensor:
        """[batch, target] -> [batch, target, d_model]"""
        positions = torch.arange(ids.shape[1], device=ids.device)
        x, target_bias = self.embed(ids, positions[None], positions, causal_mask(positions))
        source_bias = score_bias(_for_each_query(source_mask, ids), self.no_bias)
        for layer, source in zip(self.layers, memory, strict=True):
            x, _ = layer(x, target_bias, source, source_bias)
        return self.norm(x)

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
        x, target_bias = self.embed(tokens, positions[:, None], slot_positions, target_mask)
        source_bias = score_bias(_for_each_query(source_mask, tokens), self.no_bias)
        written = []
        for layer, source, past in zip(self.layers, memory, cache, strict=True):
            x, present = layer(x, target_bias, source, source_bias, past, slots)
            written.append(present)
        return self.norm(x), written


class Generator(nn.Module):
    """Gives logits: probabilities are mostly near zero, where wrong and right look alike."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.linear = nn.Linear(config.d_model, config.target_vocab, config.generator_bias)
        self.scale = config.d_model**-0.5 if config.scale_output else 1.0

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x * self.scale)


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
        return [layer.cross_mha.project(encoded) for layer in layers]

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
