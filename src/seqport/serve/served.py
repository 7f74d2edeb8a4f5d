"""One version of one bundle in service, and the requests that it has accepted."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fastapi.concurrency import run_in_threadpool

from seqport.errors import TooLarge
from seqport.options import SearchOptions
from seqport.runtime import Job, Result, Token, Translator, Work
from seqport.serve.admission import Admission
from seqport.serve.settings import ServerSettings
from seqport.text.codec import Segment
from seqport.text.languages import identify

_INLINE_CHARACTERS = 2000  # a longer request is tokenized off the event loop


class ServedBundle:
    """`sources` and `targets` give the bundle's own code for each one that a client may send."""

    def __init__(
        self, name: str, translator: Translator, settings: ServerSettings, admission: Admission
    ) -> None:
        self.name, self.translator, self.admission = name, translator, admission
        self.options = options = translator.options.replace(**settings.search)
        manifest, self._settings = translator.manifest, settings
        manifest.check_options(options)
        slots = manifest.limits.source_tokens + options.beams * options.max_new_tokens
        self._default_work = Work(options.beams, slots)
        self._accepted: set[asyncio.Task[list[Result]]] = set()
        choices = list(manifest.languages.ids) if manifest.languages else []
        any_source = manifest.languages and manifest.languages.source_tag != "none"
        self.sources = _by_client_code(choices if any_source else [manifest.source_lang])
        self.targets = _by_client_code(choices or [manifest.target_lang])
        # This checks the text's options, and reads a glossary's file once.
        pair = dict.fromkeys(["source_lang", "target_lang"], choices[0]) if any_source else {}
        glossary = translator.processor(options, **pair, **settings.text).glossary
        self._text = settings.text | {"glossary": glossary}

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
        most = min(self._settings.max_lines, self._settings.max_queue)
        if len(segments) > most:
            raise TooLarge(f"more than {most:,} lines or sentences in one request")
        self.admission.require_room()
        if text.get("raw"):
            text = {"split_sentences": None, "protect": None, "glossary": None} | text
        elif any(map(text.get, ("split_sentences", "protect", "glossary", "markup"))):
            text = {"raw": False} | text
        text = self._text | text
        prepare = partial(self.translator.prepare, segments, options, most, on_token, **text)
        is_small = not isinstance(text["glossary"], dict)
        is_small &= sum(map(len, segments)) + len(segments) < _INLINE_CHARACTERS
        self._accepted.add(task := asyncio.create_task(self._run(prepare, is_small)))
        task.add_done_callback(self._accepted.discard)
        return task

    async def drain(self) -> None:
        if self._accepted:
            await asyncio.wait(self._accepted)

    async def _run(self, prepare: Callable[[], Job[list[Result]]], inline: bool) -> list[Result]:
        job = prepare() if inline else await run_in_threadpool(prepare)
        with self.admission.admit(job, self._default_work):
            return await asyncio.wrap_future(job.start())


def _by_client_code(codes: Sequence[str | None]) -> dict[str, str]:
    """Shorten `deu_Latn` to `de`. A language's second script keeps its long code."""
    known: dict[str, str] = {}
    for code in sorted(filter(None, codes)):
        short = identify(code)[0]
        known[code if short in known else short] = code
    return known
