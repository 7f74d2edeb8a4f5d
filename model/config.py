"""The one description of an architecture. Every model family is a setting of it."""

from dataclasses import dataclass
from typing import Literal

from seqport.errors import SeqportError

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]


@dataclass(frozen=True)
class Config:
    """The defaults are the base model of "Attention Is All You Need"."""

    source_vocab: int
    target_vocab: int
    d_model: int = 512
    heads: int = 8
    d_ff: int = 2048
    encoder_layers: int = 6
    decoder_layers: int = 6
    head_size: int | None = None  # d_model / heads unless given
    dropout: float = 0.1

    norm: Literal["layer", "rms"] = "layer"
    norm_eps: float = 1e-5
    norm_first: bool = False  # before each sublayer, rather than after its residual sum
    final_norm: bool = False
    embedding_norm: bool = False

    positions: Literal["sinusoidal", "stored", "relative"] = "sinusoidal"
    max_positions: int | None = 5000  # relative positions have no limit
    relative_buckets: int = 32
    relative_max_distance: int = 128

    activation: Activation = "relu"
    gated: bool = False
    attention_bias: bool = False
    feed_forward_bias: bool = True
    generator_bias: bool = True

    scale_embeddings: bool = True  # by sqrt(d_model)
    scale_attention: bool = True  # by 1 / sqrt(head size)
    scale_output: bool = False  # by 1 / sqrt(d_model), before the generator

    def __post_init__(self) -> None:
        if self.heads < 1 or (self.head_size is None and self.d_model % self.heads):
            raise SeqportError(f"{self.heads} heads do not divide a width of {self.d_model}")

    @property
    def d_attention(self) -> int:
        """The width of all heads side by side."""
        return self.heads * self.head_size if self.head_size else self.d_model
