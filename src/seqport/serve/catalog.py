"""The bundles that a server holds, found by name or by a pair of languages."""

from seqport.serve.served import ServedBundle
from seqport.serve.settings import Refusal
from seqport.text.languages import identify


class Catalog:
    def __init__(self) -> None:
        self.by_name: dict[str, ServedBundle] = {}

    @property
    def _translating(self) -> list[ServedBundle]:
        return [each for each in self.by_name.values() if each.translates]

    def named(self, name: str | None) -> ServedBundle:
        if name is None and len(self.by_name) == 1:
            return next(iter(self.by_name.values()))
        if name not in self.by_name:
            raise Refusal(400, f"model must be one of {', '.join(self.by_name)}")
        return self.by_name[name]

    def for_pair(self, source: str, target: str) -> tuple[ServedBundle, str, str]:
        """Return the first bundle that fits, with its own codes for the two languages."""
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
