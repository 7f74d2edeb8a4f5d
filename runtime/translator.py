"""The runtime's public interface: segments in, results out."""

import dataclasses
import itertools
import logging
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self

from seqport.bundle import location
from seqport.bundle.snapshot import Snapshot
from seqport.errors import SeqportError, TooLarge, Unavailable
from seqport.options import SearchOptions, TextOptions
from seqport.runtime.backends.kernels import are_missing, kernels_for
from seqport.runtime.backends.loading import choose_devices
from seqport.runtime.backends.sessions import name_of
from seqport.runtime.documents.document import translate_segment
from seqport.runtime.documents.files.formats import STREAMED, choose_format
from seqport.runtime.documents.files.job import FileJob, FileResult, Flagged
from seqport.runtime.documents.files.whole import WholeFile
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.scoring import score_pair
from seqport.runtime.engine.workers import Workers
from seqport.runtime.jobs import Job, run_in_order, together
from seqport.runtime.opening import proven
from seqport.runtime.results import Result, Score, Token
from seqport.runtime.search.config import SearchConfig
from seqport.runtime.search.generation import Generation
from seqport.runtime.settings import RunSettings
from seqport.text.codec import Codec, Segment

log = logging.getLogger(__name__)

_WARM_LENGTHS = 32, 64
_TEXT_OPTIONS = {field.name for field in dataclasses.fields(TextOptions)}


class Translator:
    """A bundle, verified and loaded on one device. Threads may share it.

    `bundle` is a folder, or the string `hf://OWNER/NAME[@REVISION]`.
    `settings` are the fields of `RunSettings`: workers, batch_size and so on.
    """

    def __init__(
        self,
        bundle: str | os.PathLike[str],
        device: str = "auto",
        threads: int | None = None,
        **settings: Any,
    ) -> None:
        asked = RunSettings(device=device, threads=threads, **settings)
        began = time.perf_counter()
        self.location = os.fspath(bundle)  # as it was given
        with ExitStack() as on_failure, location.opened(bundle) as folder:
            with Snapshot.take(folder, partial(kernels_for, settings=asked)) as snapshot:
                self.bundle, self.manifest = snapshot, snapshot.manifest
                self._workers = Workers(snapshot, choose_devices(device, self.manifest), asked)
                on_failure.callback(self.close)
                self._codec: Codec | None = Codec(snapshot.files, self.manifest, snapshot.path)
            self._workers = proven(self._workers, snapshot, self.codec)  # its files are sound
            on_failure.pop_all()
        log.debug(
            "opened %s in %.2f s: %s, sha256 %s",
            bundle,
            time.perf_counter() - began,
            self.manifest.precision,
            snapshot.sha256,
        )
        log.debug(
            "%d worker(s) on %s, kernels %s; %s",
            self._workers.engine.budget.workers,
            self.device,
            self.kernels or "off",
            self._workers.settings.describe(on_gpu=self.device != "cpu"),
        )
        self._reopening: dict[int, threading.Lock] = {}  # by process, since a fork copies locks

    @property
    def device(self) -> str:
        """The device in use: `cpu`, `cuda:N` or `cuda:N,M`."""
        return name_of(self._workers.devices)

    @property
    def kernels(self) -> str | None:
        """The fused kernels' instruction set, such as `avx2` or `cuda`, if they are in use."""
        return self._workers.kernels.instruction_set if self._workers.kernels else None

    @property
    def options(self) -> SearchOptions:
        """The bundle's own search options."""
        return self.manifest.search

    def translate(
        self, segments: Iterable[Segment], options: SearchOptions | None = None, **changes: Any
    ) -> list[Result]:
        """Translate strings or lists of ids.

        Keywords change single search options, or are the fields of `TextOptions`.
        """
        return list(self.translate_iter(segments, options, **changes))

    def translate_iter(
        self,
        segments: Iterable[Segment],
        options: SearchOptions | None = None,
        *,
        progress: Callable[[int], object] = lambda count: None,
        is_ready: Callable[[], bool] = lambda: True,
        **changes: Any,
    ) -> Iterator[Result]:
        """Like `translate`, in bounded memory.

        `progress(n)` is called when n more segments have finished. For a live source, `is_ready()`
        says whether the next segment has arrived; if not, the results so far are yielded first.
        """
        processor = self.processor(options, **changes)
        documents = (
            translate_segment(processor, each, line) for line, each in enumerate(_many(segments), 1)
        )
        return run_in_order(self.workers, documents, processor.options.beams, progress, is_ready)

    def translate_file(
        self,
        source: str | os.PathLike[str],
        target: str | os.PathLike[str],
        input_format: str | None = None,
        options: SearchOptions | None = None,
        *,
        input_field: str | None = None,
        resume: bool = False,
        **changes: Any,
    ) -> FileResult:
        """Translate a file, whose extension chooses its format unless `input_format` does.

        `target` is replaced only on success. Other keywords are those of `translate`.
        """
        job = FileJob(
            source=Path(source),
            target=Path(target),
            input_format=choose_format(Path(source), input_format, changes.get("markup")),
            input_field=input_field,
            resume=resume,
        )
        flagged: list[Flagged] = []
        return FileResult(self.run_job(job, flagged.append, options, **changes), flagged)

    def submit(
        self, segment: Segment, options: SearchOptions | None = None, **changes: Any
    ) -> Future[Result]:
        """Start translating one segment. Cancelling the future ends the work."""
        return Job(
            self.workers, translate_segment(self.processor(options, **changes), segment, 1)
        ).start()

    def stream(
        self, segment: Segment, options: SearchOptions | None = None, **changes: Any
    ) -> Generator[Token, None, None]:
        """Yield one segment's tokens as they are chosen. Closing the generator ends the work."""
        tokens = queue.SimpleQueue[Token | None]()
        job = self.prepare([segment], options, on_token=tokens.put, **changes)

        def run() -> Generator[Token, None, None]:
            future = job.start()
            future.add_done_callback(lambda _: tokens.put(None))
            try:
                yield from iter(tokens.get, None)
                future.result()
            finally:
                future.cancel()

        return run()

    def score(
        self,
        segments: Iterable[Segment],
        translations: Iterable[Segment],
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
    ) -> list[Score]:
        """Return the log-probability that the model gives to each segment's translation."""
        processor = self.processor(source_lang=source_lang, target_lang=target_lang, raw=True)
        sources, targets = list(_many(segments)), list(_many(translations))
        if len(sources) != len(targets):
            raise SeqportError(f"{len(sources)} segments, but {len(targets)} translations")
        pairs = map(score_pair, itertools.repeat(processor), sources, targets, itertools.count(1))
        return list(run_in_order(self.workers, pairs))

    def close(self) -> None:
        """Stop the workers and free the model. Unfinished translations fail."""
        self._codec = None
        self.bundle = self.bundle.without_contents()
        if self._workers.process_id == os.getpid():
            self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # The rest, with `bundle` and `manifest`, serves seqport itself and may change.

    @property
    def codec(self) -> Codec:
        if (codec := self._codec) is None:
            raise Unavailable("the translator is closed")
        return codec

    @property
    def workers(self) -> Workers:
        """A forked child inherits no threads, so it opens the bundle's sessions again."""
        if self._workers.process_id != (process := os.getpid()):
            with self._reopening.setdefault(process, threading.Lock()):
                if self._codec is None:
                    raise Unavailable("the translator is closed")
                if self._workers.process_id != process:
                    inherited = self._workers
                    self._workers = Workers(self.bundle, inherited.devices, inherited.settings)
        return self._workers

    @property
    def fallback(self) -> str | None:
        """How the GPU or the kernels failed the self-test at open, if they were given up."""
        return self._workers.fallback

    @property
    def lacks_kernels(self) -> bool:
        """Whether installing the fused kernels would make this translator faster."""
        return are_missing(self.manifest, self._workers.settings, self._workers.devices)

    @property
    def load(self) -> int:
        """The number of sentences that wait or run."""
        return self.workers.engine.load

    def observe_batches(self, on_step: Callable[[int], object]) -> None:
        """Call `on_step` with the batch's size at every step, on a worker thread.

        If it refers to this translator, then only `close` can free the model.
        """
        self.workers.engine.on_step = on_step

    def warm_up(self, options: SearchOptions) -> None:
        """On CUDA, capture the steps that the first requests with these options will need."""
        config = SearchConfig(options, self.manifest.special_ids)
        token = 1 if config.special.pad == 0 else 0
        lengths = {min(length, self.manifest.limits.source_tokens) for length in _WARM_LENGTHS}
        self.workers.warm_up([Generation([token] * n, config) for n in sorted(lengths)])

    def processor(self, options: SearchOptions | None = None, **changes: Any) -> Processor:
        text = {name: changes.pop(name) for name in _TEXT_OPTIONS & changes.keys()}
        search = (options or self.options).replace(**changes)
        return Processor(self.codec, search, TextOptions(**text))

    def run_job(
        self,
        job: FileJob,
        on_flagged: Callable[[Flagged], object],
        options: SearchOptions | None = None,
        **changes: Any,
    ) -> int:
        """Return the number of segments. A file that is read whole brings its own markup."""
        if job.input_format not in STREAMED:
            changes["markup"] = None
        processor = self.processor(options, **changes)
        return job.run(self.workers, processor, self.bundle.sha256, on_flagged)

    def prepare_part(
        self, file: WholeFile, processor: Processor, part: range, max_sentences: int
    ) -> Job[list[Result]]:
        """Tokenize some of a file's segments as one request, without starting it."""
        count_sentence = _sentence_counter(max_sentences)
        plans = (file.translate(processor, index, count_sentence) for index in part)
        return Job(self.workers, together(plans))

    def prepare(
        self,
        segments: Iterable[Segment],
        options: SearchOptions | None = None,
        max_sentences: int | None = None,
        on_token: Callable[[Token], object] | None = None,
        **changes: Any,
    ) -> Job[list[Result]]:
        """Tokenize several segments as one request, without starting it.

        `on_token` streams a single segment, and is called in order, on a text thread.
        """
        processor = self.processor(options, **changes)
        if on_token and processor.options.beams > 1:
            raise SeqportError("beams know their best only at the end; stream with beams=1")
        count_sentence = _sentence_counter(max_sentences)
        plans = (
            translate_segment(processor, segment, line, count_sentence, on_token)
            for line, segment in enumerate(segments, 1)
        )
        return Job(self.workers, together(plans))


def _sentence_counter(most: int | None) -> Callable[[], None]:
    sentences = itertools.count(1)

    def count_sentence() -> None:
        if most is not None and next(sentences) > most:
            raise TooLarge(f"more than {most:,} lines or sentences in one request")

    return count_sentence


def _many(segments: Iterable[Segment]) -> Iterable[Segment]:
    if isinstance(segments, str):
        raise SeqportError("give a list of segments, not one string")
    return segments
