"""What the checks catch, what they mend, and how often they raise a false alarm."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from benchmarks import contenders
from benchmarks.tables import markdown
from seqport import Result, Translator
from seqport.pipeline import export
from seqport.text.checks import CHECKS, Output
from seqport.text.lines import read_parallel

_FOLDER = Path("build/bench")
_BROKEN, _GOOD = 25, 50  # a line's chrF is under the first, or at least the second
_SHORT = 60  # characters; a right translation of a shorter source can have a low chrF


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--bundle", help="another one than t5-small in int8")
    args = parser.parse_args()
    news = read_parallel([args.data / "wmt22-en-de" / f for f in ("source.en", "reference-A.de")])
    tatoeba = read_parallel([args.data / "tatoeba-en-zh" / f for f in ("test.en", "test.zh")])
    spread = [[side[n * len(side) // 300] for n in range(300)] for side in news]
    flan = _exported(
        "google/flan-t5-base",
        prefix="translate English to German: ",
        source_lang="en",
        target_lang="de",
    )
    t5_small = args.bundle or contenders.seqport(_FOLDER, "int8", 2).model
    rows = []
    for name, bundle, (sources, references) in (
        ("t5-small, WMT22", t5_small, news),
        ("flan-t5-base, 300 lines of it", flan, spread),
        ("The default model, Tatoeba", _exported("examples/en-zh"), tatoeba),
    ):
        with Translator(bundle, "cpu") as translator:
            rows.append([name, *quality(translator, sources, references)])
    print(
        markdown(
            ["", "BLEU", "Broken lines", "Left unflagged", "Good lines flagged", "Lines retried"],
            rows,
        )
    )
    with Translator(t5_small, "cpu") as translator:
        rows = [*dropped(translator, news[0]), false_alarms(translator, args.data / "documents")]
    print(markdown(["Measure", "Flagged"], rows))


def quality(translator: Translator, sources: Sequence[str], references: Sequence[str]) -> list[str]:
    bleu, chrf = BLEU(trg_lang=translator.manifest.target_lang or ""), CHRF()
    scores, broken = [], []
    for checks in False, True:
        results = translator.translate(sources, checks=checks)
        scores.append(bleu.corpus_score([result.text for result in results], [references]).score)
        lines = [
            (source, result, chrf.sentence_score(result.text, [reference]).score)
            for source, result, reference in zip(sources, results, references, strict=True)
        ]
        broken.append([r for source, r, score in lines if len(source) > _SHORT and score < _BROKEN])
    good = [result for _, result, score in lines if score >= _GOOD]
    return [
        f"{scores[0]:.2f} to {scores[1]:.2f}",
        f"{len(broken[0])} to {len(broken[1])}",
        str(sum(not _is_flagged(result) for result in broken[1])),
        _share([_is_flagged(result) for result in good]),
        _share([result.retries > 0 for result in results]),
    ]


def dropped(translator: Translator, sources: Sequence[str]) -> Iterator[list[str]]:
    """Two lines are one source, and the output is the model's translation of only one of them."""
    outputs = [result.text for result in translator.translate(sources, raw=True)]
    checker = translator.codec.checker(("en", "de"))
    for name, stops in (
        ("One of two sentences is dropped", ""),
        ("The same, with no stop between", ".?!"),
    ):
        flagged: list[bool] = []
        for n in range(0, len(sources) - 1, 2):
            source = f"{sources[n].rstrip(stops)} {sources[n + 1]}"
            flagged += (
                bool(checker.check(source, Output(kept)).warnings) for kept in outputs[n : n + 2]
            )
        yield [name, _share(flagged)]


def false_alarms(translator: Translator, folder: Path) -> list[str]:
    def values(entry: Any) -> list[str]:
        if isinstance(entry, str):
            return [entry]
        return [text for key, each in entry.items() if key[:1] != "@" for text in values(each)]

    catalogues = [*folder.glob("*.json"), *folder.glob("*.arb")]
    texts = [text for path in catalogues for text in values(json.loads(path.read_bytes()))]
    for path in folder.glob("*.xlf"):
        texts += (each.text or "" for each in ElementTree.parse(path).findall(".//{*}target"))
    flagged = [_is_flagged(result, but="not_translated") for result in translator.translate(texts)]
    return ["Catalogues' strings, apart from `not_translated`", _share(flagged)]


def _exported(model: str, **options: Any) -> Path:
    if not (bundle := _FOLDER / f"{Path(model).name}-checks").exists():
        export(model, bundle, precision="int8", device="cpu", **options)
    return bundle


def _is_flagged(result: Result, but: str = "") -> bool:
    return any(code in CHECKS and code != but for code in result.warnings)


def _share(flags: list[bool]) -> str:
    return f"{sum(flags):,} of {len(flags):,} ({sum(flags) / len(flags):.1%})"


if __name__ == "__main__":
    main()
