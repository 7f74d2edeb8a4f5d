"""What a file costs beside its strings in one call, and how that grows with its size."""

import argparse
import html
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from babel.messages.pofile import escape

from benchmarks import contenders
from benchmarks.tables import streamed
from seqport import Translator
from seqport.text.lines import read_lines

_LINES = 100  # in the small file
_ROUNDS = 3


def _each(form: str, spell: Callable[[str], str], around: str = "{}") -> Callable[[list[str]], str]:
    return lambda lines: around.format(
        "".join(form.format(n, spell(line)) for n, line in enumerate(lines, 1))
    )


_xml = partial(html.escape, quote=False)
_WRITERS: dict[str, Callable[[list[str]], str]] = {
    "jsonl": _each('{{"id": {}, "text": {}}}\n', json.dumps),
    "text": _each("{1}\n\n", str),
    "html": _each("<p>{1}</p>\n", _xml),
    "xml": _each("<p>{1}</p>\n", _xml, "<book>{}</book>"),
    "markdown": _each("{1}\n\n", str),
    "srt": _each("{0}\n{0:02}:00:00,000 --> {0:02}:00:05,000\n{1}\n\n", str),
    "vtt": _each("{0:02}:00:00.000 --> {0:02}:00:05.000\n{1}\n\n", _xml, "WEBVTT\n\n{}"),
    "po": _each('msgctxt "{}"\nmsgid {}\nmsgstr ""\n\n', escape),
    "json": lambda lines: json.dumps(dict(enumerate(lines))),
    "xliff": _each(
        '<trans-unit id="{}"><source>{}</source></trans-unit>\n',
        _xml,
        '<xliff version="1.2"><file><body>{}</body></file></xliff>',
    ),
    "android": _each('<string name="s{}">{}</string>\n', _xml, "<resources>{}</resources>"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--bundle", help="another one than t5-small in int8")
    args = parser.parse_args()
    news = list(read_lines(args.data / "wmt22-en-de/source.en"))
    lines = [news[n * len(news) // _LINES] for n in range(_LINES)]
    bundle = args.bundle or contenders.seqport(Path("build/bench"), "int8", 2).model
    header = "Format", "Share of its strings' speed", "Time for ten times the file"
    with Translator(bundle, "cpu") as translator, tempfile.TemporaryDirectory() as folder:
        for line in streamed("Whole files", header, _rows(translator, lines, Path(folder))):
            print(line, flush=True)


def _rows(translator: Translator, lines: list[str], folder: Path) -> Iterator[Sequence[str]]:
    for name, write in _WRITERS.items():
        small, large = folder / "small", folder / "large"
        small.write_text(write(lines), encoding="utf-8")
        large.write_text(write(lines * 10), encoding="utf-8")
        translate = partial(translator.translate_file, target=folder / "out", input_format=name)
        translate(small)  # so that its parser is imported
        of_strings, of_file = partial(translator.translate, lines), partial(translate, small)
        rounds = [(_seconds(of_strings), _seconds(of_file)) for _ in range(_ROUNDS)]
        share = statistics.median(strings / file for strings, file in rounds)
        growth = _seconds(partial(translate, large)) / statistics.median(f for _, f in rounds)
        yield name, f"{share:.0%}", f"{growth:.1f}x"


def _seconds(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
