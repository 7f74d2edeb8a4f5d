"""Rehearsing `make gpu-report`'s checks of values. `DEVICE=cpu` rehearses its speeds too."""

import sys

import pytest

from tests.support.embedding import run
from tests.support.paths import ROOT

pytestmark = pytest.mark.double


def report(folder, *flags):
    only = "-k", "every_step and llama-fp16", "--speed-seconds", 0
    command = sys.executable, "-m", "benchmarks.gpu_report", "--output", folder
    done = run(*command, *only, *flags, cwd=ROOT, PYTEST_XDIST_AUTO_NUM_WORKERS=1)
    return done.returncode, " ".join((folder / "report.md").read_text().split())


def test_real_values_pass_on_the_cpu_provider(tmp_path):
    status, text = report(tmp_path, "--device", "cpu")
    assert (status, "| Modules from scratch, fp16 | 1 of 1 | 0." in text) == (0, True), text


def test_the_double_fails_since_it_computes_nothing(tmp_path):
    status, text = report(tmp_path)
    assert (status, "CUDA double" in text, "| 0 of 1 |" in text) == (1, True, True), text
    assert "FAILED: `test_every_step_matches_eager[llama-fp16]`" in text


def test_what_the_time_does_not_allow_is_not_counted_as_passed(tmp_path):
    _, text = report(tmp_path, "--values-seconds", 0.001)
    assert "| 0 of 1 (1 not run) |" in text
