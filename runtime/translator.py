"""The runtime's public face: segments in, results out."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from seqport.codec import Codec, Segment
from seqport.errors import SeqportError
from seqport.manifest import Manifest
from seqport.options import SearchOptions
from seqport.runtime.call import Call, Result
from seqport.runtime.documents import translate_documents
from seqport.runtime.runner import Runner
from seqport.runtime.scoring import Score, score_targets
from seqport.runtime.settings import RunSettings
from seqport.runtime.streaming import Token, stream_tokens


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
        split_sentences: bool = False,
        **changes: Any,
    ) -> list[Result]:
        """Translate strings or lists of ids. Keywords change single search options.

        With `split_sentences`, a segment may be a whole document, whose layout is kept.
        """
        reading: dict[str, Any] = {"truncate": truncate, "split_sentences": split_sentences}
        return list(self.translate_iter(segments, options, **(changes | reading)))

    def translate_iter(
        self,
        segments: Iterable[Segment],
        options: SearchOptions | None = None,
        *,
        truncate: bool = False,
        split_sentences: bool = False,
        progress: Callable[[int], object] = lambda count: None,
        **changes: Any,
    ) -> Iterator[Result]:
        """As `translate`, in bounded memory. `progress` hears of each batch's size when it ends."""
        call, numbered = self._call(options, changes), enumerate(_many(segments), 1)
        if split_sentences:
            return translate_documents(self.runner, call, segments, progress)
        sources = (call.codec.encode(segment, line, truncate) for line, segment in numbered)
        decoded = self.runner.map(call.decode, sources, call.options.beams, progress)
        return (call.result(source, hypotheses) for source, hypotheses in decoded)

    def stream(
        self,
        segment: Segment,
        options: SearchOptions | None = None,
        *,
        truncate: bool = False,
        **changes: Any,
    ) -> Generator[Token, None, None]:
        """Yield one segment's tokens as they come. Closing the generator ends the work."""
        call = self._call(options, changes)
        if call.options.beams > 1:
            raise SeqportError("beams know their best only at the end; stream with beams=1")
        return stream_tokens(self.runner, call, call.codec.encode(segment, 1, truncate))

    def score(
        self,
        segments: Iterable[Segment],
        translations: Iterable[Segment],
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
    ) -> list[Score]:
        """How likely the model finds each given translation of each segment."""
        call = self._call(None, {"source_lang": source_lang, "target_lang": target_lang})
        return score_targets(self.runner, call, list(_many(segments)), list(_many(translations)))

    def close(self) -> None:
        """Stop the worker threads."""
        self.runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, options: SearchOptions | None, changes: dict[str, Any]) -> Call:
        return Call(self.codec, (options or self.options).replace(**changes))


def _many(segments: Iterable[Segment]) -> Iterable[Segment]:
    if isinstance(segments, str):
        raise SeqportError("give a list of segments, not one string")
    return segments
