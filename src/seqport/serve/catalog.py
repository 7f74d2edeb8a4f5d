"""The bundles that a server holds, found by name or by a pair of languages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from seqport.errors import SeqportError
from seqport.languages import identify
from seqport.options import SearchOptions
from seqport.runtime.translator import Translator
from seqport.serve.scheduler import Scheduler
from seqport.serve.settings import Refusal


@dataclass(frozen=True)
class Served:
    name: str
    translator: Translator
    options: SearchOptions
    scheduler: Scheduler

    @cached_property
    def sources(self) -> dict[str, str]:
        """The bundle's own code for each code that a client may send."""
        manifest = self.translator.manifest
        any_of = (
            manifest.languages
            if manifest.languages and manifest.languages.source_tag != "none"
            else None
        )
        return _by_client_code(list(any_of.ids) if any_of else [manifest.source_lang])

    @cached_property
    def targets(self) -> dict[str, str]:
        manifest = self.translator.manifest
        return _by_client_code(
            list(manifest.languages.ids) if manifest.languages else [manifest.target_lang]
        )

    @property
    def translates(self) -> bool:
        return bool(self.sources and self.targets) and len({*self.sources, *self.targets}) > 1


class Catalog:
    def __init__(self, served: Sequence[Served]) -> None:
        self.by_name = {each.name: each for each in served}
        if len(self.by_name) < len(served):
            raise SeqportError("two bundles have folders of the same name")
        self._translating = [each for each in served if each.translates]

    def named(self, name: str | None) -> Served:
        if name is None and len(self.by_name) == 1:
            return next(iter(self.by_name.values()))
        if name not in self.by_name:
            raise Refusal(400, f"model must be one of {', '.join(self.by_name)}")
        return self.by_name[name]

    def for_pair(self, source: str, target: str) -> tuple[Served, str, str]:
        """The first bundle that fits, with its own codes for the two languages."""
        fitting = [
            (each, theirs, to)
            for each in self._translating
            if (to := _own_code(each.targets, target))
            for theirs in (
                each.sources.values() if source == "auto" else [_own_code(each.sources, source)]
            )
            if theirs
        ]
        if not fitting:
            raise Refusal(400, f"{source:.20} to {target:.20} is not supported; see /languages")
        if len({identify(theirs)[0] for _, theirs, _ in fitting}) > 1:
            raise Refusal(400, "source=auto fits several languages here; name the source")
        return fitting[0]

    def languages(self) -> list[dict[str, object]]:
        targets: dict[str, set[str]] = {}
        for each in self._translating:
            targets |= {code: set() for code in each.targets if code not in targets}
            for code in each.sources:
                targets.setdefault(code, set()).update(each.targets.keys() - {code})
        return [
            {"code": c, "name": identify(c)[1], "targets": sorted(targets[c])}
            for c in sorted(targets)
        ]


def _own_code(known: dict[str, str], code: str) -> str | None:
    return known.get(code) or (
        code if code in known.values() else known.get({"zh-Hans": "zh"}.get(code, ""))
    )


def _by_client_code(codes: Sequence[str | None]) -> dict[str, str]:
    """`de` for `deu_Latn`. A second script of a language keeps its long code."""
    known: dict[str, str] = {}
    for code in sorted(filter(None, codes)):
        short = identify(code)[0]
        known[code if short in known else short] = code
    return known
