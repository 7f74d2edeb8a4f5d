"""The search options of a batch, in arrays by row."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Bools, Floats, Ints
from seqport.runtime.search.config import SearchConfig

NO_ID = -1


class RowOptions(NamedTuple):
    """Each array is [rows], or [rows, ids] and padded on the right with `NO_ID`.

    If all the rows have the same options, the arrays have a single row, which broadcasts. A length
    counts the ids of a hypothesis, with its start id and its prefix.
    """

    prefix_length: Ints  # with any forced first id before it
    max_new_tokens: Ints
    min_length: Ints  # the end ids are banned until then; 0 if they never are
    leading_ids: Ints  # forced, one a step: the prefix, or else the forced first id
    leading_count: Ints
    forced_last_id: Ints
    forced_last_length: Ints  # 0 if no id is forced
    suppressed_ids: Ints
    suppressed_first_ids: Ints
    first_free_length: Ints
    no_repeat_ngram_size: Ints
    source_ngram_size: Ints
    source_ids: Ints  # none, if that size is 0
    repetition_penalty: Floats
    renormalize: Bools
    length_penalty: NDArray[np.float64]
    hoped_new_tokens: Ints  # beam search assumes that a running hypothesis gets at least so many
    n_best: Ints
    temperature: NDArray[np.float64]
    top_k: Ints
    top_p: NDArray[np.float64]

    @classmethod
    def of(cls, configs: Sequence[SearchConfig], vocabulary: int) -> "RowOptions":
        if configs.count(configs[0]) == len(configs):
            return _one_row(configs[0], vocabulary)
        numbers: dict[SearchConfig, int] = {}
        rows = [numbers.setdefault(config, len(numbers)) for config in configs]
        distinct = [_one_row(config, vocabulary) for config in numbers]
        return cls._make(_stacked(arrays)[rows] for arrays in zip(*distinct, strict=True))

    @property
    def is_uniform(self) -> bool:
        return len(self.n_best) == 1

    def select(self, rows: Ints) -> "RowOptions":
        """Return the options of some rows, of a batch that is not uniform."""
        return RowOptions._make(_trimmed(values[rows]) for values in self)

    def merged(self, count: int, other: "RowOptions", other_count: int) -> "RowOptions":
        """Return the options of these `count` rows, and then the other's."""
        parts = self._repeated(count), other._repeated(other_count)
        return RowOptions._make(map(_stacked, zip(*parts, strict=True)))

    def leading_id_at(self, lengths: Ints) -> Ints:
        """Return each row's next leading id. It means nothing for a row that is past them."""
        rows, width = self.leading_ids.shape
        return self.leading_ids[np.arange(rows), np.minimum(lengths, width) - 1]

    def _repeated(self, count: int) -> list[NDArray[Any]]:
        return [values.repeat(count // len(values), axis=0) for values in self]


@lru_cache(32)
def _one_row(config: SearchConfig, vocabulary: int) -> RowOptions:
    options, prefix = config.options, config.options.opening
    first, last = options.forced_first_id, options.forced_last_id
    leading = prefix or (() if first is None else (first,))
    banned_alone = [word[0] for word in options.bad_words if len(word) == 1]
    hopes_for_limit = options.early_stopping == "never" and options.length_penalty > 0
    # These have no upper bound, and must fit in 64 bits.
    min_new_tokens = min(options.min_new_tokens, options.max_new_tokens)
    ngram_size = min(options.no_repeat_ngram_size, config.max_steps + 1)
    source_ngram_size = min(options.encoder_no_repeat_ngram_size, len(config.source) + 1)

    def row(value: object, dtype: type[np.generic] = np.int64) -> NDArray[Any]:
        return np.array([value], dtype)

    return RowOptions(
        prefix_length=row(len(prefix)),
        max_new_tokens=row(options.max_new_tokens),
        min_length=row(1 + len(prefix) + min_new_tokens if min_new_tokens else 0),
        leading_ids=row(leading),
        leading_count=row(len(leading)),
        forced_last_id=row(NO_ID if last is None else last),
        forced_last_length=row(0 if last is None else config.max_steps),
        suppressed_ids=row([*options.suppressed_ids, *banned_alone]),
        suppressed_first_ids=row(options.suppressed_first_ids),
        first_free_length=row(1 + len(leading)),
        no_repeat_ngram_size=row(ngram_size),
        source_ngram_size=row(source_ngram_size),
        source_ids=row(config.source),
        repetition_penalty=row(options.repetition_penalty, np.float32),
        renormalize=row(options.renormalize, np.bool_),
        length_penalty=row(options.length_penalty, np.float64),
        hoped_new_tokens=row(options.max_new_tokens if hopes_for_limit else 1),
        n_best=row(options.n_best),
        temperature=row(options.temperature, np.float64),
        top_k=row(min(options.top_k or vocabulary, vocabulary)),
        top_p=row(options.top_p, np.float64),
    )


def _stacked(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate rows, padding lists of ids to the longest."""
    if len({part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts)
    widths = np.repeat([part.shape[1] for part in parts], [len(part) for part in parts])
    ids = np.full((len(widths), widths.max()), NO_ID)
    ids[np.arange(ids.shape[1]) < widths[:, None]] = np.concatenate(parts, axis=None)
    return ids


def _trimmed(values: NDArray[Any]) -> NDArray[Any]:
    """Drop columns that hold only padding, since each would cost a candidate at every step."""
    if values.ndim == 1 or not values.size:
        return values
    return values[:, : np.count_nonzero(values.max(axis=0) != NO_ID)]
