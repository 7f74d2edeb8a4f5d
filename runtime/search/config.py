"""All that a search is told about one sequence, and which sequences may share a batch."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from seqport.bundle.manifest import SpecialIds
from seqport.options import SearchOptions

# Every row of a step gets as many candidates as the neediest one. Past these, one call would
# noticeably slow the others in its batch.
_MOST_SHARED_BANS = 64
_MOST_SHARED_TOP_K = 256


@dataclass(frozen=True)
class SearchConfig:
    options: SearchOptions
    special: SpecialIds
    noise: float = 0.0  # the standard deviation of noise added to the logits, to expose near-ties
    source: tuple[int, ...] = ()  # only if an option bans its runs

    @cached_property
    def max_steps(self) -> int:
        return len(self.options.opening) + self.options.max_new_tokens

    @cached_property
    def banned_phrases(self) -> tuple[tuple[int, ...], ...]:
        """The bad words of two ids or more. Those of one id are simply suppressed."""
        return tuple(word for word in self.options.bad_words if len(word) > 1)

    @cached_property
    def batch_key(self) -> Hashable:
        """The kind of search, its beams, and any options that are too costly to hold by row."""
        options = self.options
        if self.noise:  # its draws depend on the number of candidates
            return self
        bans = options.suppressed_ids, options.suppressed_first_ids, options.bad_words
        has_many_bans = sum(map(len, bans)) > _MOST_SHARED_BANS
        has_large_top_k = options.sample and not 0 < options.top_k <= _MOST_SHARED_TOP_K
        return (
            options.sample,
            options.beams,
            self.special.end,
            bans if has_many_bans else self.banned_phrases,
            options.top_k if has_large_top_k else None,
        )
