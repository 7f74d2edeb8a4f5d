"""What the routes share: the bundles in service, their reloading, and the API key."""

import asyncio
import hmac
import logging
from collections.abc import Sequence
from typing import Any

from fastapi import Request

from seqport.bundle.location import Location, absolute, is_on_hub, short_name
from seqport.errors import SeqportError, Unavailable, first_line
from seqport.runtime import SelfTest, Translator, available_cores
from seqport.serve.admission import Admission
from seqport.serve.catalog import Catalog
from seqport.serve.metrics import Metrics
from seqport.serve.middleware import BodyReads
from seqport.serve.served import ServedBundle
from seqport.serve.settings import Refusal, ServerSettings

log = logging.getLogger(__name__)


class Service:
    """`run` holds the fields of `RunSettings`."""

    def __init__(self, bundles: Sequence[Location], settings: ServerSettings, **run: Any) -> None:
        self.settings, self.metrics, self.bodies = settings, Metrics(), BodyReads(settings)
        # Few workers make wide batches. With two, one long encoder pass does not stall the rest.
        run.setdefault("workers", max(2, (run.get("threads") or available_cores()) // 4))
        self._run = run
        # A bundle keeps its first name, even if a link on its path is later pointed elsewhere.
        self._locations = _by_name(bundles)
        self._translators: set[Translator] = set()  # including those on their way in or out
        self._retiring: set[asyncio.Task[None]] = set()
        self._is_closed = False
        self.catalog = Catalog()
        try:
            for name in self._locations:
                self._publish(self._open(name, Admission(settings.max_queue)))
            glossary, served = settings.text.get("glossary"), self.catalog.by_name.values()
            if glossary is not None and not any(each.may_use_glossary for each in served):
                raise SeqportError(f"{glossary}: its header fits no bundle's languages")
        except BaseException:
            self.close()
            raise

    def authorize(self, request: Request, key: str | None = None) -> None:
        if (expected := self.settings.api_key) is not None:
            given = key or request.headers.get("authorization", "").removeprefix("Bearer ")
            if not hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
                raise Refusal(403, "a valid API key is needed")

    async def reload(self) -> None:
        """Open each bundle again. A new version takes over if it passes its self-test."""
        for name, old in list(self.catalog.by_name.items()):
            try:
                new = await asyncio.to_thread(self._open, name, old.admission, self_test=True)
            except Exception as error:
                self.metrics.reloads.labels(name, "refused").inc()
                log.warning("%s was not reloaded, and stays as it was: %s", name, first_line(error))
                continue
            self._publish(new)
            self.metrics.reloads.labels(name, "accepted").inc()
            log.info("reloaded %s: %s", name, new.translator.bundle.sha256)
            self._retiring.add(task := asyncio.create_task(self._retire(old)))
            task.add_done_callback(self._retiring.discard)

    def close(self) -> None:
        """Stop every translator. Requests that are still running get 503."""
        self._is_closed = True
        for translator in list(self._translators):
            self._close(translator)

    def _open(self, name: str, admission: Admission, self_test: bool = False) -> ServedBundle:
        self._translators.add(translator := Translator(self._locations[name], **self._run))
        try:
            if self._is_closed:
                raise Unavailable("the server is stopping")
            if self_test:
                SelfTest.of(translator.bundle).run(translator)
            served = ServedBundle(name, translator, self.settings, admission, self.metrics)
            translator.warm_up(served.options)
            return served
        except BaseException:
            self._close(translator)
            raise

    def _publish(self, served: ServedBundle) -> None:
        name, translator, metrics = served.name, served.translator, self.metrics
        self.catalog.by_name[name] = served
        metrics.add_model(name)
        translator.observe_batches(metrics.batches.labels(name).observe)
        metrics.lines.labels(name).set_function(lambda: translator.load)
        metrics.work.labels(name).set_function(lambda: served.admission.load)
        metrics.bundle.labels(name).info({"sha256": translator.bundle.sha256})

    async def _retire(self, served: ServedBundle) -> None:
        await served.drain()
        await asyncio.to_thread(self._close, served.translator)

    def _close(self, translator: Translator) -> None:
        translator.close()
        self._translators.discard(translator)


def _by_name(bundles: Sequence[Location]) -> dict[str, str]:
    """A hub's bundle whose short name is shared, as by two revisions, is named by its address."""
    names = list(map(short_name, bundles))
    locations = {}
    for name, location in zip(names, map(absolute, bundles), strict=True):
        needs_address = is_on_hub(location) and names.count(name) > 1
        locations[location if needs_address else name] = location
    if len(locations) < len(bundles):
        raise SeqportError("two bundles have folders of the same name, or the same address")
    return locations
