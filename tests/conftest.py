import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import functools
import io
import sys
from typing import NamedTuple

import pytest

from seqport import Translator
from seqport.cli import main
from seqport.pipeline import export
from tests.support import tiny
from tests.support.paths import EXAMPLE, TINY


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["SEQPORT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    return tiny.t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="session")
def bundles(tmp_path_factory, tiny_t5):
    """`bundles(name, precision)` exports once a session. Tests must not alter the result."""
    models = {
        "en-zh": (EXAMPLE, {}),
        "ids": (TINY, {"heads": 4}),
        "t5": (tiny_t5, {}),
        "t5-overflowing": (tiny.overflowing_t5(tmp_path_factory.mktemp("t5")), {}),
        "t5-small": ("google-t5/t5-small", {"source_lang": "en", "target_lang": "de"}),
    }

    @functools.cache
    def exported(name, precision):
        (model, hints), bundle = models[name], tmp_path_factory.mktemp("bundle") / name
        export(model, bundle, precision=precision, device="cpu", **hints)
        return bundle

    return lambda name, precision="fp32": exported(name, precision)


@pytest.fixture(scope="session")
def bundle(bundles):
    return bundles("en-zh")


@pytest.fixture(scope="session")
def translator(bundle):
    return Translator(bundle, "cpu")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *causes):
        """Exit status 2, and a single line of error that names each cause."""
        errors = [line for line in self.err.splitlines() if line.startswith("seqport: error: ")]
        assert (self.status, errors) == (2, self.err.splitlines()[-1:]), self
        assert all(str(cause) in errors[0] for cause in causes), errors
        return True


@pytest.fixture
def cli(capsys, monkeypatch):
    def run(*arguments, stdin=b""):
        capsys.readouterr()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
