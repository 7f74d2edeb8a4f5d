"""The user's forward function, called in the ways that discovery and the oracle need."""

import contextlib
import traceback
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from seqport.errors import SeqportError, first_line
from seqport.model.discovery.fitting import LENGTHS
from seqport.model.discovery.graph import NotUnderstood, Side
from seqport.model.discovery.recording import Recording, record
from seqport.model.oracle import Forward

_FORWARD = "forward(source, target, source_mask)"
_FIRST_IDS = 4, 5, 6, 7  # past the usual control ids, and within any vocabulary


@contextlib.contextmanager
def running(what: str) -> Iterator[None]:
    """Turn a failure of the user's code into one line that says where it happened."""
    try:
        yield
    except SeqportError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        foreign = "site-packages", "/seqport/", "/model/discovery/", "/model/importers/", "<frozen"
        own = [f for f in frames[2:] if not any(part in f.filename for part in foreign)]
        where = f" at {own[-1].filename}, line {own[-1].lineno}" if own else ""
        reason = f"{type(error).__name__}: {first_line(error)}"
        raise SeqportError(f"{what} failed{where}: {reason}") from error


class Subject:
    def __init__(self, module: nn.Module, forward: Forward, max_positions: int) -> None:
        for name, tensor in module.named_parameters():
            if tensor.device.type != "cpu" or tensor.dtype != torch.float32:
                found = f"{name} is {tensor.dtype} on {tensor.device}"
                raise SeqportError(f"{found}; give from_module module.cpu().float()")
            if not tensor.isfinite().all():
                raise SeqportError(f"{name} holds NaN or infinity; were the weights loaded?")
        self._module, self._forward, self._ids = module.eval(), forward, list(_FIRST_IDS)
        self.longest_input, ending = self._find_longest_input(max_positions)
        with running(f"{_FORWARD}, on {LENGTHS['source']} and {LENGTHS['target']} ids,"):
            self._check_output()
            self.short = self.record(*self.sample(LENGTHS["source"], LENGTHS["target"]))
            if ending is not None:
                self._require_unchanged(ending)
        if hidden := set(self.pad_ids.values()) & set(self._ids):
            self._ids = [i for i in self._ids if i not in hidden]
            self.short = self.record(*self.sample(LENGTHS["source"], LENGTHS["target"]))

    @property
    def pad_ids(self) -> dict[Side, int]:
        """The id that the module itself hides on each side, whatever mask it is given."""
        return self.short.compared_ids

    def sample(self, source_length: int, target_length: int) -> tuple[Tensor, Tensor]:
        source, target = (
            torch.tensor(self._ids * n)[None, :n] for n in (source_length, target_length)
        )
        return source, target

    @torch.no_grad()
    def __call__(self, source: Tensor, target: Tensor) -> Tensor:
        return self._forward(source, target, torch.ones_like(source, dtype=torch.bool))

    def record(self, source: Tensor, target: Tensor) -> Recording:
        with running(_FORWARD):
            return record(self._module, self._forward, source, target)

    def _find_longest_input(self, most: int) -> tuple[int, Tensor | None]:
        """Return how many positions it takes on both sides, up to `most`, and its last output."""
        works, fails, length, ending = LENGTHS["target"], most + 1, most, None
        while length > works:
            try:
                works, ending = length, self(*self.sample(length, length))[0, -1].clone()
            except Exception:  # a module may refuse a length in any way
                fails = length
            length = (works + fails) // 2
        return min(works, most), ending

    def _require_unchanged(self, ending: Tensor) -> None:
        """Some modules turn their sparse attention off for good once they meet a short input."""
        length = self.longest_input
        if not self(*self.sample(length, length))[0, -1].allclose(ending, atol=1e-5):
            raise NotUnderstood(
                type(self._module).__name__,
                f"it gives another result for {length} ids once it has met a short input, as "
                "block-sparse attention does",
            )

    def _check_output(self) -> None:
        """The first call also fills any cache that the module keeps."""
        source, target = (ids.repeat(2, 1) for ids in self.sample(*LENGTHS.values()))
        first, second = self(source, target), self(source, target)
        if not isinstance(first, Tensor) or first.shape[:-1] != target.shape:
            found = list(first.shape) if isinstance(first, Tensor) else f"a {type(first).__name__}"
            raise SeqportError(
                f"forward must return a [batch, target, vocabulary] tensor; for {len(target)} "
                f"targets of {target.shape[1]} ids it gave {found}"
            )
        if first.isnan().any():
            raise SeqportError("forward gives NaN; its source mask is true on real tokens")
        if not first.allclose(second, atol=1e-5):
            raise SeqportError("forward gives two results for one input; is some dropout still on?")


@dataclass(frozen=True)
class Unpadded:
    """The oracle. Sources go in without padding, which a module then need not handle rightly."""

    forward: Forward
    gives_probabilities: bool

    def __call__(self, source: Tensor, target: Tensor, source_mask: Tensor) -> Tensor:
        lengths = (source_mask * torch.arange(source.shape[1])).amax(1) + 1
        groups = [((lengths == n).nonzero()[:, 0], n) for n in lengths.unique().tolist()]
        with running(_FORWARD):
            parts = [self.forward(source[i, :n], target[i], source_mask[i, :n]) for i, n in groups]
        output = torch.cat(parts)[torch.cat([rows for rows, _ in groups]).argsort()]
        return output.log() if self.gives_probabilities else output
