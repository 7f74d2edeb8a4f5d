"""Closing and reloading give memory back to the system. Only a model of some size shows it."""

import multiprocessing
import signal

import pytest

from seqport import Translator
from seqport.runtime.backends.sessions import onnxruntime
from tests.support.memory import needs_proc, resident_megabytes
from tests.support.serving import ask, eventually, server

pytestmark = [pytest.mark.hub, needs_proc]

TEXT = "The house is wonderful."


def test_reloading_does_not_grow_the_server(bundles):
    with server(bundles("t5-small")) as process:
        assert ask(f"{process.url}/v1/generate", input=TEXT)[0] == 200
        limit = 1.3 * resident_megabytes(process.pid)
        for _ in range(7):
            process.send_signal(signal.SIGHUP)
            assert process.stdout.readline().startswith("reloaded")
            assert ask(f"{process.url}/v1/generate", input=TEXT)[0] == 200
            assert eventually(lambda: resident_megabytes(process.pid) < limit)


def megabytes_open_and_closed(bundle, kernels):
    onnxruntime()
    before = resident_megabytes()
    translator = Translator(bundle, "cpu", kernels=kernels)
    translator.translate([TEXT], alignment=True)
    opened = resident_megabytes()
    translator.close()
    return opened - before, resident_megabytes() - before


@pytest.mark.parametrize("kernels", [True, False])
def test_closing_frees_a_translator_that_is_still_referenced(bundles, kernels):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        arguments = bundles("t5-small", "int8"), kernels
        opened, closed = pool.apply(megabytes_open_and_closed, arguments)
    assert closed < opened / 3
