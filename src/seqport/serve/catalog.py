"""The bundles that a server holds, found by name or by a pair of languages."""

from seqport.serve.served import ServedBundle
from seqport.serve.settings import Refusal
from seqport.text.detection import detect
from seqport.text.languages import closest, identify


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
        for each in self._translating:
            theirs, to = _own_code(each.sources, source), _own_code(each.targets, target)
            if theirs and to:
                return each, theirs, to
        raise Refusal(400, f"{source:.20} to {target:.20} is not supported; see /languages")

    def is_same_language(self, source: str, target: str) -> bool:
        """Tell whether both codes mean one served language, which no bundle tells apart."""
        codes = [each.targets | each.sources for each in self._translating]
        pairs = [(_own_code(known, source), _own_code(known, target)) for known in codes]
        alike = [theirs == to for theirs, to in pairs if theirs and to]
        return bool(alike) and all(alike)

    def detect(self, text: str, target: str | None = None) -> tuple[str, float]:
        """Favour the languages that translate into `target`, or else all that are served."""
        fitting = [e for e in self._translating if target is None or _own_code(e.targets, target)]
        codes = [
            code for each in fitting for code in (*each.sources, *(() if target else each.targets))
        ]
        own = _own_code({code: code for each in fitting for code in each.targets}, target or "")
        return detect(text, list(dict.fromkeys(codes)), possible=own)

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
    return known.get(code.lower()) or closest(code[:35], known.values())
