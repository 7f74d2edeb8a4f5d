"""The line that suggests the kernels."""

import sys

import pytest

from seqport.runtime.backends import kernels
from tests.support.paths import FIXTURES

CURE = "pip install ./kernels"
INT8, FP16, FP32 = (FIXTURES / "formats/4" / name for name in ("int8", "fp16", "fp32"))


@pytest.fixture(autouse=True)
def without_kernels(monkeypatch):
    monkeypatch.delenv("SEQPORT_KERNELS", raising=False)
    monkeypatch.setitem(sys.modules, "seqport_kernels", None)
    monkeypatch.setattr(kernels, "_installed", kernels._installed.__wrapped__)  # past its cache


def test_translate_names_the_cure_once(cli):
    outcome = cli("translate", INT8, "--device=cpu")
    [line] = outcome.err.splitlines()
    assert (outcome.status, outcome.out, CURE in line) == (0, "", True)


def test_serve_names_it_once_for_all_its_bundles(cli, monkeypatch):
    monkeypatch.setattr("seqport.serve.server.serve", lambda opener, *_: opener().close())
    outcome = cli("serve", FP32, INT8, "--device=cpu")
    assert (outcome.status, outcome.err.count(CURE)) == (0, 1)


@pytest.mark.parametrize(
    "command",
    [
        ["translate", INT8, "--quiet"],
        ["translate", INT8, "--no-kernels"],
        ["translate", FP32],
        ["translate", FP16],  # its kernels are for CUDA
        ["check", INT8],
    ],
)
def test_otherwise_nothing_is_said(cli, command):
    outcome = cli(*command, "--device=cpu")
    assert (outcome.status, outcome.err) == (0, "")


def test_nothing_is_said_to_a_user_who_turned_them_off(cli, monkeypatch):
    monkeypatch.setenv("SEQPORT_KERNELS", "off")
    assert cli("translate", INT8, "--device=cpu") == (0, "", "")
