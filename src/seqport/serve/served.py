"""One version of one bundle in service, and the requests that it has accepted."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Sequence
from functools import partial
from typing import Any, TypeVar

from fastapi.concurrency import run_in_threadpool

from seqport.errors import TooLarge
from seqport.options import NOT_WITH_RAW, SearchOptions
from seqport.runtime import Job, Result, Token, Translator, WholeFile, Work
from seqport.serve.admission import Admission
from seqport.serve.metrics import Metrics
from seqport.serve.settings import Refusal, ServerSettings
from seqport.text.codec import Segment
from seqport.text.glossary import Glossary
from seqport.text.languages import closest, identify

T = TypeVar("T")

_INLINE_CHARACTERS = 2000  # a longer request is tokenized off the event loop
_CHARACTERS_AN_ITEM = 20  # preparing even an empty one takes time
_SEGMENTS_A_PART = 128  # of a file, which goes through the queue a part at a time
_WAIT_FOR_ROOM = 0.25  # seconds


class ServedBundle:
    """`sources` and `targets` give the bundle's own code for each one that a client may send."""

    def __init__(
        self,
        name: str,
        translator: Translator,
        settings: ServerSettings,
        admission: Admission,
        metrics: Metrics,
    ) -> None:
        self.name, self.translator, self.admission = name, translator, admission
        self._metrics = metrics
        self.options = options = translator.options.replace(**settings.search)
        manifest, self._settings = translator.manifest, settings
        manifest.check_options(options)
        slots = manifest.limits.source_tokens + options.beams * options.max_new_tokens
        self._default_work = Work(options.beams, slots)
        self._accepted: set[asyncio.Task[Any]] = set()
        self._most_sentences = min(settings.max_lines, settings.max_queue)
        choices = list(manifest.languages.ids) if manifest.languages else []
        any_source = manifest.languages and manifest.languages.source_tag != "none"
        table = manifest.language_table
        self.sources, self.targets = _by_client_code(table.source), _by_client_code(table.target)
        given = settings.text.get("glossary")
        self._glossary = given if given is None or isinstance(given, Glossary) else Glossary(given)
        self._chooses_languages = bool(choices or manifest.source_langs)
        # This checks the text's options, and builds the glossary before the first request.
        pair = dict.fromkeys(["source_lang", "target_lang"], choices[0]) if any_source else {}
        translator.processor(options, **pair, **self._text_defaults(options))

    @property
    def may_use_glossary(self) -> bool:
        return self._chooses_languages or self._text_defaults(self.options)["glossary"] is not None

    @property
    def translates(self) -> bool:
        return bool(self.sources and self.targets) and len({*self.sources, *self.targets}) > 1

    def translate(
        self,
        segments: Sequence[Segment],
        options: SearchOptions,
        on_token: Callable[[Token], object] | None = None,
        **text: Any,
    ) -> asyncio.Task[list[Result]]:
        """Accept a request, which then finishes on this version. Cancelling the task ends it."""
        self._settings.check_items(len(segments))
        self.admission.require_room()
        # What a request asks for overrides any of the server's defaults that would forbid it.
        if text.get("raw"):
            text = dict.fromkeys(NOT_WITH_RAW) | text
        elif any(map(text.get, NOT_WITH_RAW)):
            text = {"raw": False} | text
        text = self._text_defaults(options) | text
        most = self._most_sentences
        prepare = partial(self.translator.prepare, segments, options, most, on_token, **text)
        size = sum(map(len, segments)) + _CHARACTERS_AN_ITEM * len(segments)
        is_small = size < _INLINE_CHARACTERS and text["glossary"] is None  # it may need building
        return self._accept(self._run(prepare, is_small))

    def translate_file(
        self, content: bytes, input_format: str, options: SearchOptions
    ) -> asyncio.Task[tuple[WholeFile, list[Result]]]:
        """Accept a file. From then on its parts wait for room in the queue, and are not refused."""
        self.admission.require_room()
        return self._accept(self._run_file(content, input_format, options))

    async def drain(self) -> None:
        if self._accepted:
            await asyncio.wait(self._accepted)

    def _text_defaults(self, options: SearchOptions) -> dict[str, Any]:
        """The server's glossary is left out where its header names other languages."""
        manifest, glossary = self.translator.manifest, self._glossary
        source = options.source_lang or manifest.source_lang
        target = options.target_lang or manifest.target_lang
        applies = glossary is not None and glossary.suits((source, target))
        return self._settings.text | {"glossary": glossary if applies else None}

    def _accept(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        self._accepted.add(task := asyncio.create_task(work))
        task.add_done_callback(self._accepted.discard)
        return task

    async def _run_file(
        self, content: bytes, input_format: str, options: SearchOptions
    ) -> tuple[WholeFile, list[Result]]:
        text = self._text_defaults(options) | {"raw": False, "from_strangers": True}
        processor = await run_in_threadpool(partial(self.translator.processor, options, **text))
        file = await run_in_threadpool(
            WholeFile.for_processor, content, "the file", input_format, processor
        )
        results, size = list[Result](), _SEGMENTS_A_PART
        while part := range(len(file))[len(results) :][:size]:
            prepare = partial(
                self.translator.prepare_part, file, processor, part, self._most_sentences
            )
            try:
                results += await self._run(prepare, inline=False)
            except TooLarge:
                if not (size := len(part) // 2):
                    raise
            except Refusal:  # the queue is full
                await asyncio.sleep(_WAIT_FOR_ROOM)
        return file, results

    async def _run(self, prepare: Callable[[], Job[list[Result]]], inline: bool) -> list[Result]:
        job = prepare() if inline else await run_in_threadpool(prepare)
        with self.admission.admit(job, self._default_work):
            results = await asyncio.wrap_future(job.start())
        self._metrics.count_results(self.name, results)
        return results


def _by_client_code(codes: Collection[str]) -> dict[str, str]:
    """Shorten `deu_Latn` to `de`. A language's other scripts and regions keep their long codes."""
    by_short = defaultdict[str, list[str]](list)
    for code in sorted(codes):
        by_short[identify(code)[0]].append(code)
    known: dict[str, str] = {}
    for short, alike in by_short.items():
        usual = closest(short, alike) or alike[0]
        known |= {short if code == usual else code: code for code in alike}
    return known
