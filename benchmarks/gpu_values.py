"""The report's checks of values: the tests in tests/gpu that are marked `report`."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pytest

from benchmarks.tables import markdown

TESTS = Path(__file__).parents[1] / "tests/gpu"


class _Results:
    """A pytest plugin. A test names its row, and may give its errors, as recorded properties."""

    def __init__(self, save: Callable[[str], object]) -> None:
        self._save = save
        self._rows: dict[str, list[pytest.TestReport]] = defaultdict(list)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._rows[str(dict(report.user_properties).get("row", report.nodeid))].append(report)
            self._save(self._describe())

    def _describe(self) -> str:
        header = ["Against eager PyTorch on the CPU", "Passed", "Largest error", "Largest mean"]
        rows = [
            [name, _passed(reports), _worst(reports, "max_error"), _worst(reports, "mean_error")]
            for name, reports in sorted(self._rows.items())
        ]
        failures = [
            f"- FAILED: `{report.nodeid.partition('::')[2]}`"
            for reports in self._rows.values()
            for report in reports
            if report.failed
        ]
        return "\n\n".join(filter(None, [markdown(header, rows), "\n".join(failures)]))


def check(
    device: str, only: str, deadline: float, log: Path, save: Callable[[str], object]
) -> bool:
    """Return whether all that ran passed. Checks are skipped once the deadline has passed."""
    os.environ.update(SEQPORT_TEST_DEVICE=device, SEQPORT_TEST_DEADLINE=str(deadline))
    workers = ["-n", "auto", "--maxprocesses", "12", "--maxschedchunk", "1"]
    print(f"checking values; see {log}", flush=True)
    with log.open("w", buffering=1) as stream, contextlib.redirect_stdout(stream):
        arguments = [str(TESTS), "-v", "--tb=short", "-m", "report", "-k", only, *workers]
        return pytest.main(arguments, [_Results(save)]) == pytest.ExitCode.OK


def _passed(reports: list[pytest.TestReport]) -> str:
    """A check that was skipped is never counted as passed."""
    passed, skipped = sum(r.passed for r in reports), sum(r.skipped for r in reports)
    return f"{passed} of {len(reports)}" + (f" ({skipped} not run)" if skipped else "")


def _worst(reports: list[pytest.TestReport], name: str) -> str:
    errors = [v for r in reports for key, v in r.user_properties if key == name]
    return f"{max(float(str(error)) for error in errors):.2g}" if errors else ""
