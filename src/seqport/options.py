"""The options of a search, an import and a training run.

They are declared apart from the code that uses them, so that the command line needs no PyTorch.
"""

import dataclasses
import math
import typing
from dataclasses import dataclass, field, fields
from typing import Any, Literal

import msgspec

from seqport.errors import SeqportError

MAX_BEAMS = 64

Markers = Literal["end", "both", "none"]


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Each option means what it does in Transformers' generate()."""

    beams: int = 1
    max_new_tokens: int = 256  # the end token counts
    min_new_tokens: int = 0
    length_penalty: float = 1.0
    early_stopping: bool | Literal["never"] = False
    repetition_penalty: float = 1.0
    no_repeat_ngram_size: int = 0
    forced_first_id: int | None = None
    forced_last_id: int | None = None  # at the length limit
    suppressed_ids: tuple[int, ...] = ()
    suppressed_first_ids: tuple[int, ...] = ()
    bad_words: tuple[tuple[int, ...], ...] = ()
    renormalize: bool = False  # let the probabilities sum to 1 again after bans and penalties
    n_best: int = 1
    target_prefix: tuple[int, ...] | str = ()  # given, so neither scored nor counted as new
    sample: bool = False
    temperature: float = 1.0
    top_k: int = 50  # 0 keeps every token
    top_p: float = 1.0
    seed: int | None = None
    source_lang: str | None = None  # by default, the bundle's
    target_lang: str | None = None

    def __post_init__(self) -> None:
        for name, kind in _KINDS.items():
            value = getattr(self, name)
            try:
                object.__setattr__(self, name, msgspec.convert(value, kind))
            except msgspec.ValidationError:
                raise SeqportError(f"{name} cannot be {value!r:.60}") from None
        for name, holds, rule in (
            ("beams", 1 <= self.beams <= MAX_BEAMS, f"from 1 to {MAX_BEAMS}"),
            ("max_new_tokens", self.max_new_tokens >= 1, "at least 1"),
            ("min_new_tokens", self.min_new_tokens >= 0, "at least 0"),
            ("length_penalty", abs(self.length_penalty) <= 10, "from -10 to 10"),
            # Beyond these, a penalised score can overflow fp32.
            ("repetition_penalty", 1e-6 <= self.repetition_penalty <= 1e6, "from 1e-6 to 1e6"),
            ("no_repeat_ngram_size", self.no_repeat_ngram_size >= 0, "at least 0"),
            ("bad_words", all(self.bad_words), "lists of one id or more"),
            ("n_best", 1 <= self.n_best <= self.beams, "from 1 to the number of beams"),
            ("beams", self.beams == 1 or not self.sample, "1 for sampling"),
            ("temperature", 0 < self.temperature < math.inf, "above 0"),
            ("top_k", self.top_k >= 0, "at least 0"),
            ("top_p", 0 < self.top_p <= 1, "above 0 and at most 1"),
            ("seed", (self.seed or 0) >= 0, "at least 0"),
        ):
            if not holds:
                raise SeqportError(f"{name} must be {rule}, not {getattr(self, name)}")

    def replace(self, **changes: Any) -> "SearchOptions":
        if unknown := changes.keys() - _KINDS.keys():
            raise SeqportError(f"unknown search option: {', '.join(sorted(unknown))}")
        return dataclasses.replace(self, **changes) if changes else self

    def deterministic(self, **changes: Any) -> "SearchOptions":
        """Return these options without sampling or an n-best list."""
        return self.replace(sample=False, n_best=1, **changes)

    @property
    def opening(self) -> tuple[int, ...]:
        """The ids that precede the generated ones: the prefix, after any forced first id."""
        prefix = () if isinstance(self.target_prefix, str) else self.target_prefix
        return (
            (self.forced_first_id, *prefix)
            if prefix and self.forced_first_id is not None
            else prefix
        )

    @property
    def named_ids(self) -> list[int]:
        forced = [i for i in (self.forced_first_id, self.forced_last_id) if i is not None]
        in_words = [i for word in self.bad_words for i in word]
        return [*forced, *self.suppressed_ids, *self.suppressed_first_ids, *in_words, *self.opening]


_KINDS = typing.get_type_hints(SearchOptions)


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What the user says about a checkpoint, where the checkpoint itself does not say it."""

    prefix: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    heads: int | None = None
    source_vocab: str | None = None
    target_vocab: str | None = None
    start_id: int | None = None
    end_id: int | None = None
    pad_id: int | None = None
    unknown_id: int | None = None
    source_markers: Markers | None = None
    norm_first: bool | None = None
    activation: Literal["relu", "gelu"] | None = None

    def flags_for_bare_weights(self) -> list[str]:
        """List the given flags that apply only to a checkpoint without a config."""
        names = [f.name for f in fields(self) if getattr(self, f.name) is not None]
        general = "prefix", "source_lang", "target_lang"
        return [f"--{name.replace('_', '-')}" for name in names if name not in general]


@dataclass(frozen=True)
class Recipe:
    """A training run. The defaults suit some tens of thousands of short sentences, on a CPU."""

    d_model: int = field(default=128, metadata={"help": "the model's width"})
    heads: int = field(default=4, metadata={"help": "attention heads"})
    d_ff: int = field(default=512, metadata={"help": "the feed-forward width"})
    layers: int = field(default=3, metadata={"help": "layers in each stack"})
    source_pieces: int = field(default=3000, metadata={"help": "the source vocabulary's size"})
    target_pieces: int = field(default=4000, metadata={"help": "the target vocabulary's size"})
    epochs: int = field(default=22, metadata={"help": "passes over the text"})
    batch_size: int = field(default=128, metadata={"help": "sentences a batch"})
    learning_rate: float = field(default=1.5e-3, metadata={"help": "AdamW's peak rate"})
    seed: int = field(default=1, metadata={"help": "for the weights, dropout and the order"})

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.name != "seed" and not getattr(self, setting.name) > 0:
                raise SeqportError(f"{setting.name} must be positive")
