"""How to search for a translation. Each setting means what it does in Transformers' generate()."""

import dataclasses
import math
import typing
from dataclasses import dataclass
from typing import Any, Literal

from seqport import records
from seqport.errors import SeqportError

MAX_BEAMS = 64


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    beams: int = 1
    max_new_tokens: int = 256  # the end token counts
    min_new_tokens: int = 0
    length_penalty: float = 1.0
    early_stopping: Literal[False, True, "never"] = False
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
            object.__setattr__(self, name, records.convert(kind, getattr(self, name), name))
        for name, holds, rule in (
            ("beams", 1 <= self.beams <= MAX_BEAMS, f"from 1 to {MAX_BEAMS}"),
            ("max_new_tokens", self.max_new_tokens >= 1, "at least 1"),
            ("min_new_tokens", self.min_new_tokens >= 0, "at least 0"),
            ("length_penalty", abs(self.length_penalty) <= 10, "from -10 to 10"),
            ("repetition_penalty", 0 < self.repetition_penalty < math.inf, "above 0"),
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

    def for_checking(self, **changes: Any) -> "SearchOptions":
        """These options, such that they give one output and always the same."""
        return self.replace(sample=False, n_best=1, **changes)

    @property
    def opening(self) -> tuple[int, ...]:
        """The ids that an output is given to begin with. A forced first id leads a prefix."""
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
