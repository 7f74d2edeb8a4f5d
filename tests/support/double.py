"""Reading the stand-in for the CUDA libraries."""

import ctypes

import pytest

from seqport.bundle.manifest import Manifest
from seqport.runtime import SelfTest
from tests.support import bundles as altering

SOURCES = [[3, 4, 5], [6, 7], [8]]


def double():
    library = ctypes.CDLL("libcudart.so.13")
    library.double_trace.restype = ctypes.c_char_p
    library.double_held.restype = library.double_peak.restype = ctypes.c_size_t
    return library


def traced(action):
    double().double_start()
    action()
    return double().double_trace().decode().splitlines()


@pytest.fixture(autouse=True)
def faults(tmp_path_factory, monkeypatch):
    """Fails a test in which the double saw a fault, in any process. Calling it takes them."""
    file = tmp_path_factory.mktemp("double") / "faults"
    monkeypatch.setenv("DOUBLE_FAULTS", str(file))

    def take():
        found = file.read_text().splitlines() if file.exists() else []
        file.unlink(missing_ok=True)
        return found

    yield take
    assert take() == []


def without_self_test(bundle, folder):
    manifest = Manifest.read(copy := altering.copy(bundle, folder))
    SelfTest(()).write(copy)
    altering.reseal(copy, manifest)
    return copy
