"""The task of generating a translation, and the choice of a search for it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from seqport.arrays import Ids
from seqport.runtime.search.base import Search, Task
from seqport.runtime.search.beam import BeamSearch
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.greedy import GreedySearch
from seqport.runtime.search.hypotheses import Seed
from seqport.runtime.search.sampling import Sampling


@dataclass(slots=True)
class Generation(Task):
    """Its result is a list of `Hypothesis`, best first."""

    source: Ids
    config: SearchConfig
    seed: Seed = ()  # of its own random stream, so that its neighbours cannot change its draws
    on_token: Callable[[int], object] | None = None

    @property
    def beams(self) -> int:
        return self.config.options.beams

    @property
    def max_steps(self) -> int:
        return self.config.max_steps

    @property
    def batch_key(self) -> Hashable:
        return self.config.batch_key

    @classmethod
    def start(cls, tasks: Sequence[Self], vocabulary: int) -> Search:
        options = tasks[0].config.options
        kind = Sampling if options.sample else GreedySearch if options.beams == 1 else BeamSearch
        return kind(list(map(cls._config, tasks)), [task.seed for task in tasks], vocabulary)

    def _config(self) -> SearchConfig:
        if self.config.options.encoder_no_repeat_ngram_size:
            return replace(self.config, source=tuple(self.source))
        return self.config
