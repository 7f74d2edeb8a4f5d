"""A report for the terminal, a CI server, a pull request and a browser. Sentences stay text."""

import dataclasses
import difflib
import json
import math
import re
from pathlib import Path
from typing import Any

import jinja2

from seqport.bundle.files import replacing_file
from seqport.eval.reports.comparison import Comparison
from seqport.eval.reports.report import FORMAT_VERSION, Parity, Report, WarningCounts
from seqport.runtime import ALL_WARNINGS, WARNINGS
from seqport.text.lines import one_line, printable

_FILES = "junit.xml", "report.md", "report.html"
_WORDS = re.compile(r"[^\W\u2e80-\ud7ff]+|.", re.DOTALL)  # or single characters, as in Chinese
_MOST_MARKED = 2000  # words; difflib is quadratic
_CHART = 720, 160


def render(report: Report | Comparison, template: str) -> str:
    folder, kind = Path(__file__).with_name("templates"), type(report).__name__.lower()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder / kind, folder]),
        autoescape=jinja2.select_autoescape(["html", "xml"]),
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cell"] = lambda text: re.sub(r"([\\|`*_<>\[\]@&#~$!])", r"\\\1", text)
    environment.globals.update(
        marked=_marked, chart=_chart, warning_rows=_warning_rows, meanings=WARNINGS
    )
    return environment.get_template(template).render(report=report)


def write_reports(report: Report | Comparison, folder: Path) -> None:
    """The outputs go in files of their own, a line for each sentence."""
    fields = dataclasses.asdict(
        report, dict_factory=lambda p: {k: v for k, v in p if k != "outputs"}
    )
    contents = {name: render(report, name) for name in _FILES}
    contents["report.json"] = (
        json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2, ensure_ascii=False)
        + "\n"
    )
    for name, outputs in report.texts.items():
        contents[name] = "".join(f"{one_line(text)}\n" for text in outputs)
    for name, content in contents.items():
        with replacing_file(folder / name) as stream:
            stream.write(content)


def _printable(value: object) -> object:
    return printable(value) if type(value) is str else value


def _warning_rows(sides: dict[str, WarningCounts]) -> list[tuple[str, list[str]]]:
    """Give each code's count on each side, with a dash where that side does not report it."""
    columns = [side.counts | {"any warning": side.flagged} for side in sides.values()]
    codes = [code for code in (*ALL_WARNINGS, "any warning") if any(code in c for c in columns)]
    return [(code, [f"{c[code]:,}" if code in c else "-" for c in columns]) for code in codes]


def _marked(left: str, right: str) -> list[list[tuple[bool, str]]]:
    """Divide both texts into runs, and mark the runs that the other text lacks."""
    a, b = _WORDS.findall(left), _WORDS.findall(right)
    if max(len(a), len(b)) > _MOST_MARKED:
        return [[(False, left)], [(False, right)]]
    edits = difflib.SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    return [
        [(tag != "equal", "".join(a[i:j])) for tag, i, j, _, _ in edits if j > i],
        [(tag != "equal", "".join(b[i:j])) for tag, _, _, i, j in edits if j > i],
    ]


def _chart(parity: Parity) -> dict[str, Any]:
    """Place the errors by step, their limit and the powers of ten on a logarithmic axis."""
    errors, (width, height) = [max(e, 1e-8) for e in parity.max_error_by_step or [0]], _CHART
    low = math.floor(math.log10(min(*errors, parity.max_error_limit / 10)))
    high = math.ceil(math.log10(max(*errors, parity.max_error_limit)))

    def y(value: float) -> float:
        return round(height * (high - math.log10(value)) / (high - low), 1)

    bar = width / len(errors)
    return {
        "width": width,
        "height": height,
        "bar": round(0.8 * bar, 2),
        "steps": [(round(i * bar, 2), y(error), error) for i, error in enumerate(errors)],
        "decades": [(y(10.0**n), f"1e{n}") for n in range(low, high + 1)],
        "limit": y(parity.max_error_limit),
    }
