"""A report for the terminal, a CI server, a pull request and a browser. Sentences stay text."""

import dataclasses
import difflib
import json
import re
from pathlib import Path

import jinja2

from seqport.bundle.files import replacing_file
from seqport.eval.reports import charts
from seqport.eval.reports.comparison import Comparison
from seqport.eval.reports.report import FORMAT_VERSION, Estimate, Report, WarningCounts, figure
from seqport.runtime import ALL_WARNINGS, WARNINGS
from seqport.text.lines import one_line, printable

_FILES = "junit.xml", "report.md", "report.html"
_WORDS = re.compile(r"[^\W\u2e80-\ud7ff]+|.", re.DOTALL)  # or single characters, as in Chinese
_MOST_MARKED = 2000  # words; difflib is quadratic
_NOT_IN_JSON = "outputs", "history"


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
        figure=figure,
        interval=_interval,
        marked=_marked,
        errors_chart=charts.errors_chart,
        trends=charts.trends,
        most_runs=charts.MOST_RUNS,
        warning_rows=_warning_rows,
        meanings=WARNINGS,
    )
    return environment.get_template(template).render(report=report)


def write_reports(report: Report | Comparison, folder: Path) -> None:
    """The outputs go in files of their own, a line for each sentence."""
    fields = dataclasses.asdict(
        report, dict_factory=lambda p: {k: v for k, v in p if k not in _NOT_IN_JSON}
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
            # A path that is not UTF-8 holds surrogates, which JSON can spell as escapes.
            stream.write(content.encode(errors="backslashreplace").decode())


def _printable(value: object) -> object:
    return printable(value) if type(value) is str else value


def _interval(estimate: Estimate, score: float, sign: str = "") -> str:
    return f"{figure(estimate.low, score, sign)} to {figure(estimate.high, score, sign)}"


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
