import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if "PYTEST_XDIST_WORKER" in os.environ:  # the processes already share the cores
    os.environ["OMP_NUM_THREADS"] = "1"

import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from filelock import FileLock

from seqport import Translator
from seqport.cli import main
from seqport.pipeline import export
from tests.support import from_scratch, tiny
from tests.support.architectures import ARCHITECTURES
from tests.support.families import FAMILIES, UNTIED_T5S, softened
from tests.support.paths import EXAMPLE, TINY

GIVEN = {
    "en-zh": (EXAMPLE, {}),
    "ids": (TINY, {"heads": 4}),
    "t5-small": ("google-t5/t5-small", {"source_lang": "en", "target_lang": "de"}),
}
MADE = FAMILIES | ARCHITECTURES | {"t5-overflowing": (tiny.overflowing_t5, {})}


@pytest.fixture(scope="session", autouse=True)
def once(tmp_path_factory):
    """`once(name, make)` gives what `make(folder)` returned, to whichever process asks."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ["SEQPORT_CACHE"] = str(root / "cache")

    def made(name, make):
        with FileLock(root / f"{name}.lock"):
            if not (note := root / f"{name}.made").exists():
                (root / name).mkdir(exist_ok=True)
                note.write_text(str(make(root / name)))
        return Path(note.read_text())

    return made


@pytest.fixture(scope="session")
def checkpoints(once):
    return lambda name: GIVEN[name][0] if name in GIVEN else once(name, MADE[name][0])


@pytest.fixture(scope="session")
def tiny_t5(checkpoints):
    return checkpoints("t5")


@pytest.fixture(scope="session")
def exported_bundles(once, checkpoints):
    """Exports a name in a precision, once a session. Tests must not alter the result."""

    def exported(name, precision="fp32"):
        def make(folder):
            if style := from_scratch.STYLES.get(name):
                model, flags = from_scratch.discovered(style, precision), from_scratch.IDS
            else:
                model, flags = checkpoints(name), (GIVEN | MADE)[name][1]
            if precision == "int8" and name in UNTIED_T5S:
                model = softened(model, folder / "checkpoint")
            export(model, folder / name, precision=precision, device="cpu", **flags)
            return folder / name

        return once(f"{name}-{precision}", make)

    return exported


@pytest.fixture(scope="session")
def bundles(exported_bundles):
    return exported_bundles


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
        with tempfile.TemporaryFile() as stream:
            stream.write(stdin)
            stream.seek(0)
            monkeypatch.setattr(sys, "stdin", stream)
            return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
