"""The eager side of every comparison. It shares nothing with the graphs or the runtime's search."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from seqport.arrays import Ids, pad
from seqport.bundle.manifest import SpecialIds
from seqport.model.eager_search import NextLogits, eager_search
from seqport.model.layers import KeyValue
from seqport.model.transformer import Transformer
from seqport.options import SearchOptions

# (source ids, target ids, source mask) -> [batch, target, vocabulary] logits or log-probabilities
Forward = Callable[[Tensor, Tensor, Tensor], Tensor]
# (a step's [rows, vocabulary] logits, the [rows] tokens that it chose) -> whether to stop early
Watch = Callable[[Tensor, Tensor], bool]


class LibraryText(Protocol):
    """A checkpoint's text handling, by the library that defines it."""

    def tokenize(self, text: str) -> list[int]:
        """Return a whole source: the prefix, any language tags, the text and the markers."""

    def detokenize(self, ids: Ids) -> str: ...

    @property
    def control_tokens(self) -> Sequence[str]:
        """The spellings, such as `</s>`, that the library takes for control ids in a text."""


class Oracle(ABC):
    text: LibraryText | None = None  # a word list, or bare ids, has no library
    identity: str | None = None  # all but the weights that decides its outputs, if that is known

    def __init__(self, special: SpecialIds) -> None:
        self.special = special

    @abstractmethod
    def logits(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        """One uncached pass over targets that begin with the start id."""

    @abstractmethod
    def generate(self, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
        """Search. An output has no start id, and ends with an end id unless it was cut."""

    def unload(self) -> None:  # noqa: B027 (most oracles hold no weights of their own)
        """Free any weights that it can load again."""


@runtime_checkable
class Watchable(Protocol):
    """An oracle whose greedy search can show each of its steps."""

    def generate_watched(
        self, sources: Sequence[Ids], options: SearchOptions, watch: Watch
    ) -> list[list[int]]: ...


def as_tensors(sequences: Sequence[Ids], pad_id: int | None = None) -> tuple[Tensor, Tensor]:
    ids, mask = pad(sequences, pad_id)
    return torch.from_numpy(ids), torch.from_numpy(mask)


class ForwardOracle(Oracle):
    """Any function that runs a whole model, searched the plain way: a full pass for each token."""

    def __init__(self, forward: Forward, special: SpecialIds) -> None:
        super().__init__(special)
        self._forward = forward
        if isinstance(forward, Transformer):
            self.identity = repr(forward.config)

    @torch.no_grad()
    def logits(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        source, mask = as_tensors(sources, self.special.pad)
        return self._forward(source, as_tensors(targets)[0], mask)

    def generate(self, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
        if isinstance(self._forward, Transformer):
            next_logits = _encoded_once(self._forward, sources, self.special.pad)
            return eager_search(next_logits, sources, self.special, options)

        def whole_pass(numbers: Sequence[int], targets: Sequence[Ids]) -> Tensor:
            return self.logits([sources[number] for number in numbers], targets)[:, -1]

        return eager_search(whole_pass, sources, self.special, options)


@torch.no_grad()
def _encoded_once(model: Transformer, sources: Sequence[Ids], pad_id: int | None) -> NextLogits:
    """The decoder still runs uncached, and the generator only at its last position."""
    source, mask = as_tensors(sources, pad_id)
    memory = model.encode(source, mask)

    @torch.no_grad()
    def next_logits(numbers: Sequence[int], targets: Sequence[Ids]) -> Tensor:
        rows = torch.tensor(numbers)
        own = [KeyValue(keys[rows], values[rows]) for keys, values in memory]
        return model.generator(model.decoder(as_tensors(targets)[0], own, mask[rows])[:, -1])

    return next_logits
