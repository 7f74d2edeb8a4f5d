"""What the routes share: the bundles, admission, and a request's way through the queue."""

import asyncio
import hmac
import itertools
from collections.abc import Awaitable, Sequence
from typing import TypeVar

from fastapi import Request
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from seqport.codec import Segment
from seqport.runtime.call import Call, Result
from seqport.runtime.documents import Document
from seqport.runtime.translator import Translator
from seqport.serve.catalog import Catalog, Served
from seqport.serve.scheduler import Scheduler, Ticket
from seqport.serve.settings import Refusal, ServerSettings

T = TypeVar("T")
_READ_INLINE = 2000  # characters; a longer request is tokenized off the event loop


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("seqport_requests", "Answers", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "seqport_request_seconds", "Time to answer", ["route"], registry=own
        )
        self.load = Gauge("seqport_queue_lines", "Lines that wait or run", ["model"], registry=own)
        sizes = [2**n for n in range(10)]
        self.batches = Histogram(
            "seqport_batch_lines", "Batch sizes", ["model"], buckets=sizes, registry=own
        )


class Service:
    def __init__(self, translators: Sequence[Translator], settings: ServerSettings) -> None:
        self.settings, self.metrics = settings, Metrics()
        self.catalog = Catalog([self._serve(translator) for translator in translators])

    def _serve(self, translator: Translator) -> Served:
        name = translator.path.resolve().name
        scheduler = Scheduler(
            translator.runner, self.settings.max_queue, self.metrics.batches.labels(name).observe
        )
        self.metrics.load.labels(name).set_function(lambda: scheduler.load)
        options = translator.options.replace(**self.settings.search)
        translator.manifest.admit(options)
        return Served(name, translator, options, scheduler)

    def authorize(self, request: Request, key: str | None = None) -> None:
        if (expected := self.settings.api_key) is not None:
            given = key or request.headers.get("authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
                raise Refusal(403, "a valid API key is needed")

    def require_few(self, lines: int) -> None:
        if lines > (most := min(self.settings.max_lines, self.settings.max_queue)):
            raise Refusal(413, f"more than {most:,} lines or sentences in one request")

    def splits(self, served: Served, asked: bool | None = None) -> bool:
        return next(
            c for c in (asked, self.settings.split_sentences, served.translates) if c is not None
        )

    async def translate(
        self,
        served: Served,
        call: Call,
        segments: Sequence[Segment],
        split: bool,
        truncate: bool = False,
    ) -> list[Result]:
        def read() -> list[Document]:
            documents, lines = [], itertools.count(1)

            def count() -> None:
                self.require_few(next(lines))

            for line, segment in enumerate(segments, 1):
                if split and isinstance(segment, str):
                    documents.append(Document.read(call, segment, line, count))
                else:
                    documents.append(Document([call.codec.encode(segment, line, truncate)], []))
                    count()
            return documents

        self.require_few(len(segments))
        served.scheduler.require_room()
        small = sum(map(len, segments)) + len(segments) < _READ_INLINE
        documents = read() if small else await run_in_threadpool(read)
        ticket = Ticket(call, [source for document in documents for source in document.sentences])
        served.scheduler.submit(ticket)
        results = iter(await ticket.done)
        parts = ((d, list(itertools.islice(results, len(d.sentences)))) for d in documents)
        return [document.join(own) if document.gaps else own[0] for document, own in parts]


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Cancel `work` if the client leaves first."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(departure())
    try:
        await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise Refusal(499, "the client went away")
        return task.result()
    finally:
        task.cancel()
        watcher.cancel()
