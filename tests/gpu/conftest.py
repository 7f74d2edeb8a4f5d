"""`make gpu-report` sets a deadline, and may rehearse with the CUDA backend on the CPU provider."""

import os
import time

import pytest

from seqport import Translator
from seqport.runtime import RunSettings
from seqport.runtime.backends.kernels import kernels_for
from seqport.runtime.backends.sessions import Device
from tests.support.engines import with_cuda_logic

DEVICE = os.environ.get("SEQPORT_TEST_DEVICE", "cuda")


@pytest.fixture(autouse=True)
def _in_the_report(request, record_property):
    if mark := request.node.get_closest_marker("report"):
        parameters = getattr(request.node, "callspec", None)
        record_property("row", mark.args[0].format(**parameters.params if parameters else {}))
    if time.time() > float(os.environ.get("SEQPORT_TEST_DEADLINE", "inf")):
        pytest.skip("the time ran out")


@pytest.fixture
def is_rehearsal():
    return DEVICE == "cpu"


@pytest.fixture
def on_gpu(is_rehearsal):
    def open_bundle(bundle, cuda_graphs=True, kernels=True):
        if is_rehearsal:
            return with_cuda_logic(bundle, cuda_graphs)
        translator = Translator(bundle, DEVICE, cuda_graphs=cuda_graphs, kernels=kernels)
        # Falling back to stock operators would hide a wrong kernel from these tests.
        expected = kernels_for(translator.manifest, RunSettings(kernels=kernels), [Device("cuda")])
        assert bool(translator.kernels) == bool(expected)
        return translator

    return open_bundle
