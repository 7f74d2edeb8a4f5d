"""The one description of an architecture. Every model family is a setting of it."""

import typing
from dataclasses import dataclass
from typing import Literal

from seqport.errors import SeqportError

Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
Norm = Literal["layer", "rms", "std"]
Pairing = Literal["halves", "interleaved"]
StackName = Literal["encoder", "decoder"]


@dataclass(frozen=True)
class Config:
    """The defaults are the base model of "Attention Is All You Need".

    An `encoder` that is built otherwise than the decoder has a config of its own. The vocabularies
    and the depths are never read from that one.
    """

    source_vocab: int
    target_vocab: int
    d_model: int = 512
    heads: int = 8
    d_ff: int = 2048
    encoder_layers: int = 6
    decoder_layers: int = 6
    head_size: int | None = None  # d_model / heads unless given
    dropout: float = 0.1
    kv_heads: int | None = None  # fewer than `heads` for grouped-query attention

    norm: Norm = "layer"  # "std" divides by the unbiased standard deviation plus epsilon
    norm_eps: float = 1e-5
    norm_first: bool = False  # before each sublayer, rather than after its residual sum
    final_norm: bool | StackName = False  # in both stacks, or in the one named
    embedding_norm: bool | StackName = False

    positions: Literal["sinusoidal", "stored", "relative", "rotary"] = "sinusoidal"
    max_positions: int | None = 5000  # relative positions have no limit
    relative_buckets: int = 32
    relative_max_distance: int = 128
    relative_per_layer: bool = False  # each layer learns its own scores, as in umT5
    rotary_pairing: Pairing = "halves"  # channel i turns with i + size / 2, or 2i with 2i + 1
    rotary_base: float = 10000
    rotary_size: int | None = None  # the leading channels of a head that turn; all unless given
    rotary_cross: bool = False  # in cross-attention too

    activation: Activation = "relu"
    gated: bool = False
    attention_bias: bool = False
    feed_forward_bias: bool = True
    generator_bias: bool = True

    scale_embeddings: bool = True  # by sqrt(d_model)
    scale_attention: bool = True  # by 1 / sqrt(head size)
    scale_output: bool = False  # by 1 / sqrt(d_model), before the generator

    branch_norm: bool = False  # a second norm in each sublayer, before its residual sum
    query_scale: float | None = None  # in place of what `scale_attention` gives
    score_cap: float | None = None  # attention's scores become cap * tanh(score / cap)
    logit_cap: float | None = None  # and so do the logits
    prediction_head: Activation | None = None  # BERT's linear layer, activation and norm

    encoder: "Config | None" = None

    def __post_init__(self) -> None:
        for name, kind in typing.get_type_hints(Config).items():
            if choices := _choices(kind):
                _require_one_of(name, getattr(self, name), choices)
        if self.heads < 1 or (self.head_size is None and self.d_model % self.heads):
            raise SeqportError(f"{self.heads} heads do not divide a width of {self.d_model}")
        if self.kv_heads is not None and (self.kv_heads < 1 or self.heads % self.kv_heads):
            raise SeqportError(f"kv_heads={self.kv_heads} does not divide {self.heads} heads")
        if self.positions != "relative" and not self.max_positions:
            raise SeqportError(f"{self.positions} positions need max_positions")
        if self.positions == "rotary" and (self.d_rotary % 2 or self.d_rotary > self.d_head):
            raise SeqportError(f"rotary_size must be even, and at most {self.d_head}")
        if not all(cap is None or cap > 0 for cap in (self.score_cap, self.logit_cap)):
            raise SeqportError("score_cap and logit_cap must be above 0")

    def of(self, stack: StackName) -> "Config":
        return self.encoder if self.encoder and stack == "encoder" else self

    @property
    def stacks(self) -> tuple["Config", "Config"]:
        return self.of("encoder"), self

    @property
    def d_head(self) -> int:
        return self.head_size or self.d_model // self.heads

    @property
    def d_rotary(self) -> int:
        return self.rotary_size or self.d_head

    @property
    def groups(self) -> int:
        """The number of query heads that share a key head. They are neighbours."""
        return self.heads // (self.kv_heads or self.heads)

    @property
    def d_attention(self) -> int:
        """The width of all query heads side by side."""
        return self.heads * self.d_head

    @property
    def d_cache(self) -> int:
        """The width of a token's keys, and of its values."""
        return self.d_attention // self.groups

    @property
    def widest_activation(self) -> int:
        """The most values that a layer gives for a token, even with its products merged."""
        feed_forward = 2 * self.d_ff if self.gated else self.d_ff
        return max(self.d_model, self.d_attention + 2 * self.d_cache, feed_forward)


def _choices(kind: object) -> tuple[object, ...]:
    if kind is bool:
        return False, True
    members = typing.get_args(kind)
    if typing.get_origin(kind) is Literal:
        return members
    choices = tuple(choice for member in members for choice in _choices(member))
    return (*choices, None) if choices and type(None) in members else choices


def _require_one_of(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        gated = {"swiglu": "silu", "geglu": "gelu", "reglu": "relu"}.get(str(value).lower())
        advice = f'; for {value}, give activation="{gated}", gated=True' if gated else ""
        listed = ", ".join(map(repr, choices))
        raise SeqportError(f"Config has no {name}={value!r:.40}, only {listed}{advice}")
