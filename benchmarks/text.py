"""What the text layer costs and achieves, with t5-small in int8."""

import argparse
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sacrebleu.metrics.bleu import BLEU

from benchmarks import contenders
from benchmarks.tables import markdown
from seqport import Translator
from seqport.text.lines import MAX_LINE_BYTES, read_parallel

_TERM = re.compile(r'<g id="(\d+)">([^<]+)</g>')
_TAG = re.compile(r"<[^>]+>")
_REPEATS = "“Hi. ", "{", "a@", "/a", "<b>1</b>", "%s ", "x.y-", "a, ", "*a* "
_TOOL = Path("build/embed/seqport-translate")  # measured too, if `make embed` has built it
_MODES: dict[str, Any] = {"--raw": {"raw": True}, "--no-checks": {"checks": False}, "defaults": {}}
_ROUNDS = 2  # the faster counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--bundle", help="another one than t5-small in int8")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    bundle = args.bundle or contenders.seqport(Path("build/bench"), "int8", 2).model
    with Translator(bundle, "cpu") as translator:
        rows = [row for part in args.parts for row in PARTS[part](translator, args.data)]
    print(markdown(["Measure", "Result"], rows))


def plain(translator: Translator, data: Path) -> Iterator[list[str]]:
    files = [data / "wmt22-en-de" / name for name in ("source.en", "reference-A.de")]
    sources, references = read_parallel(files)
    drivers: dict[str, Callable[..., list[str]]] = {"Python": partial(_translate, translator)}
    if _TOOL.exists():
        drivers["C"] = partial(_from_c, translator.bundle.path)
    for driver, translate in drivers.items():
        outputs, rates = {}, dict.fromkeys(_MODES, 0.0)
        for mode in [*_MODES] * _ROUNDS:
            began = time.perf_counter()
            outputs[mode] = translate(sources, **_MODES[mode])
            rates[mode] = max(rates[mode], len(sources) / (time.perf_counter() - began))
        for mode, rate in rates.items():
            yield [
                f"WMT22 from {driver} with {mode}: BLEU, lines a second",
                f"{_bleu(outputs[mode], references):.2f}, {rate:.1f}",
            ]


def tags(translator: Translator, data: Path) -> Iterator[list[str]]:
    [sources] = read_parallel([data / "eurlex-markup/tags.en"])
    pairs = zip(sources, _translate(translator, sources, markup="xml"), strict=True)
    whole = sum(_elements(source) == _elements(output) for source, output in pairs)
    yield ["Lines of `tags` well formed, with their tags", f"{whole:,} of {len(sources):,}"]


def terms(translator: Translator, data: Path) -> Iterator[list[str]]:
    sources, references = read_parallel([data / f"eurlex-markup/terms.{x}" for x in ("en", "de")])
    exact = present = 0
    for output, reference in zip(
        _translate(translator, sources, markup="xml"), references, strict=True
    ):
        enclosed = dict(_TERM.findall(output))
        for key, term in _TERM.findall(reference):
            present += _has(_TAG.sub("", output), term)
            exact += enclosed.get(key) == term
    yield [
        "Tags exactly around the reference's term",
        f"{exact} of {present} ({exact / present:.0%})",
    ]
    texts, expected = ([_TAG.sub("", line) for line in lines] for lines in (sources, references))
    glossaries = [
        {term: wanted[key] for key, term in _TERM.findall(source) if key in wanted}
        for source, wanted in zip(
            sources, (dict(_TERM.findall(r)) for r in references), strict=True
        )
    ]
    futures = [translator.submit(t, glossary=g) for t, g in zip(texts, glossaries, strict=True)]
    with_glossary = [future.result().text for future in futures]
    for name, outputs in ("Without", _translate(translator, texts)), ("With", with_glossary):
        used = [_has(o, t) for o, g in zip(outputs, glossaries, strict=True) for t in g.values()]
        yield [
            f"{name} a glossary: terms used, BLEU",
            f"{sum(used)} of {len(used)}, {_bleu(outputs, expected):.2f}",
        ]


def repeats(translator: Translator, _: Path) -> Iterator[list[str]]:
    """The model's own time follows the number of sentences, so only their preparation is timed."""
    ratios, longest = {}, 0.0
    for unit, markup in ((unit, markup) for unit in _REPEATS for markup in (None, "html")):
        seconds = []
        for size in MAX_LINE_BYTES // 10, MAX_LINE_BYTES:
            began = time.process_time()
            translator.prepare([unit * (size // len(unit.encode()))], markup=markup)
            seconds.append(time.process_time() - began)
        longest = max(longest, seconds[1])
        if seconds[1] > 0.2:  # a shorter time is mostly noise
            ratios[unit, markup] = seconds[1] / seconds[0]
    worst = max(ratios, key=ratios.__getitem__)
    yield [
        f"Ten times a repeat, to 1 MiB: the worst ratio of times, {worst}",
        f"{ratios[worst]:.1f}",
    ]
    yield ["The longest of those processor times, s", f"{longest:.1f}"]


PARTS = {part.__name__: part for part in (plain, tags, terms, repeats)}


def _translate(translator: Translator, lines: list[str], **keywords: Any) -> list[str]:
    return [result.text for result in translator.translate(lines, max_new_tokens=200, **keywords)]


def _from_c(bundle: Path, lines: list[str], **keywords: bool) -> list[str]:
    flags = (f"--{name}" if is_on else f"--no-{name}" for name, is_on in keywords.items())
    command = [str(_TOOL), str(bundle), "--max-new-tokens=200", *flags]
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", check=True)
    return done.stdout.split("\n")[:-1]


def _bleu(outputs: list[str], references: list[str]) -> float:
    return BLEU().corpus_score(outputs, [references]).score


def _has(text: str, term: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(term)}(?!\w)", text))


def _elements(line: str) -> list[str]:
    return sorted(f"{e.tag} {e.attrib}" for e in ElementTree.fromstring(f"<r>{line}</r>").iter())


if __name__ == "__main__":
    main()
