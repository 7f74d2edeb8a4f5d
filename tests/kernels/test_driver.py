"""The engine on the kernels, and beside them."""

import dataclasses
import os
import sys

import onnxruntime
import pytest

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.runtime import SelfTest
from tests.support import bundles as altering
from tests.support.embedding import output, run
from tests.support.engines import SteppedEngine, best_ids
from tests.support.one_call import generate
from tests.support.paths import SAMPLE

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("model", ["en-zh", "t5", "bart"])
@pytest.mark.parametrize("kernels", [True, False])
def test_the_self_test_passes_both_ways(bundles, model, kernels):
    with Translator(bundles(model, "int8"), kernels=kernels) as translator:
        assert bool(translator.kernels) == kernels
        SelfTest.of(translator.bundle).run(translator)


@pytest.mark.parametrize("beams", [1, 3])
def test_threads_batches_and_refills_change_no_bit(bundles, beams):
    settings = {"threads": 1, "batch_size": 1}, {"threads": 3, "workers": 1}, {"batch_size": 7}
    first, *others = (
        Translator(bundles("en-zh", "int8"), **each).translate(SAMPLE, beams=beams)
        for each in settings
    )
    assert others == [first, first]


def test_freed_rows_are_refilled(bundles):
    steps, outputs = {}, {}
    for refills in True, False:
        translator = Translator(bundles("en-zh", "int8"))
        engine = SteppedEngine(translator, workers=1, batch_size=16, refills=refills)
        sequences = engine.ask(SAMPLE)
        engine.run()
        outputs[refills] = [best_ids(each) for each in sequences]
        steps[refills] = sum(size < 8 for size in engine.sizes)
    assert outputs[True] == outputs[False]
    assert steps[True] < steps[False]


def test_another_version_of_the_operators_runs_without_them(cli, bundles, tmp_path):
    copy = altering.copy(bundles("en-zh", "int8"), tmp_path)
    dataclasses.replace(Manifest.read(copy), operators=3).write(copy)
    outcome = cli("check", copy)
    assert (outcome.status, "kernels    none" in outcome.out) == (0, True)
    assert "this bundle needs 3" in outcome.err


@pytest.mark.parametrize("asked", ["off", "avx2"])
def test_the_environment_chooses_the_instruction_set(bundles, asked):
    command = sys.executable, "-m", "seqport", "check", bundles("en-zh", "int8")
    expected = "avx2" if asked == "avx2" and os.uname().machine == "x86_64" else "none"
    assert f"kernels    {expected}" in output(*command, SEQPORT_KERNELS=asked)


def test_a_mistyped_instruction_set_gets_a_warning(bundles):
    done = run(
        sys.executable, "-m", "seqport", "check", bundles("en-zh", "int8"), SEQPORT_KERNELS="AVX2"
    )
    assert (done.returncode, b"SEQPORT_KERNELS='AVX2' is not" in done.stderr) == (0, True)


@pytest.mark.parametrize("beams", [1, 3])
def test_one_call_on_the_kernels_gives_exactly_the_drivers_ids(bundles, beams):
    translator, options = (
        Translator(bundle := bundles("en-zh", "int8")),
        onnxruntime.SessionOptions(),
    )
    options.register_custom_ops_library(str(translator.workers.kernels.path))
    session = onnxruntime.InferenceSession(bundle / "generate.onnx", options)
    sources = [translator.codec.encode(line).ids for line in SAMPLE]
    ids, scores = generate(session, sources, 0, beams=beams)
    expected = translator.translate(sources, beams=beams)
    assert ids == [result.token_ids for result in expected]
    assert scores == pytest.approx([result.score for result in expected], abs=1e-5)
