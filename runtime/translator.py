"""The runtime's public face: segments in, results out."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from seqport.codec import Codec, Segment, Source
from seqport.errors import SeqportError
from seqport.manifest import Manifest
from seqport.options import SearchOptions
from seqport.runtime.runner import Runner
from seqport.runtime.search import Hypothesis, search
from seqport.runtime.settings import RunSettings


@dataclass(frozen=True)
class Result:
    text: str
    token_ids: list[int]  # without the start and end ids
    score: float  # the sum of log-probabilities, over length ** length_penalty
    truncated: bool = False  # the output met the length limit, or the source was cut
    source_truncated: bool = False


class Translator:
    """A bundle, loaded on one device. Threads may share it.

    `settings` are the fields of `RunSettings`: workers, batch_size and so on.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str],
        device: str = "auto",
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        run = RunSettings(device=device, threads=threads, **settings)
        # These four serve the rest of seqport, and are not part of the public interface.
        self.path = Path(bundle)
        self.manifest = Manifest.read(self.path)
        self.codec = Codec(self.path, self.manifest)
        self.runner = Runner(self.path, self.manifest, run)

    @property
    def device(self) -> str:
        """The device in use: `cpu` or `cuda:N`."""
        return str(self.runner.device)

    @property
    def options(self) -> SearchOptions:
        """The bundle's own search options."""
        return self.manifest.search

    def translate(
        self,
        segments: Iterable[Segment],
        options: SearchOptions | None = None,
        *,
        truncate: bool = False,
        **changes: Any,
    ) -> list[Result]:
        """Translate strings or lists of ids. Keywords change single search options."""
        return list(self.translate_iter(segments, options, truncate=truncate, **changes))

    def translate_iter(
        self,
        segments: Iterable[Segment],
        options: SearchOptions | None = None,
        *,
        truncate: bool = False,
        progress: Callable[[int], object] = lambda count: None,
        **changes: Any,
    ) -> Iterator[Result]:
        """As `translate`, in bounded memory. `progress` hears of each batch's size when it ends."""
        if isinstance(segments, str):
            raise SeqportError("give a list of segments, not one string")
        chosen, special = (options or self.options).replace(**changes), self.manifest.special_ids
        self.manifest.admit(chosen)
        sources = (self.codec.encode(s, line, truncate) for line, s in enumerate(segments, 1))
        decoded = self.runner.map(
            lambda decoding, _: search(decoding, chosen, special), sources, chosen.beams, progress
        )
        return (self._result(source, hypothesis, chosen) for source, hypothesis in decoded)

    def close(self) -> None:
        """Stop the worker threads."""
        self.runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _result(self, source: Source, best: Hypothesis | None, options: SearchOptions) -> Result:
        if best is None:
            return Result("", [], 0.0)
        ended = best.ids[-1] in self.manifest.special_ids.end
        forced = options.forced_last_id is not None and len(best.ids) == options.max_new_tokens
        ids = best.ids[:-1] if ended else best.ids
        cut = forced or not ended or source.truncated
        return Result(self.codec.target.decode(ids), ids, best.score, cut, source.truncated)
