"""The self-test at open, on a device that really is wrong: the double computes nothing."""

import dataclasses

import pytest

from seqport import CheckFailed, Translator
from seqport.bundle.manifest import Manifest
from seqport.runtime.diagnostics import platform_in_use
from tests.support import bundles as altering
from tests.support.double import double, traced
from tests.support.paths import SAMPLE

pytestmark = pytest.mark.double


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_auto_uses_the_cpu_and_says_why(cli, exported_bundles, precision):
    bundle, held = exported_bundles("en-zh", precision), double().double_held()
    outcome = cli("translate", bundle, stdin=SAMPLE[0].encode())
    assert outcome.out == cli("translate", bundle, "--device", "cpu", stdin=SAMPLE[0].encode()).out
    assert "using the CPU, since self-test case 1 fails on cuda:0" in outcome.err
    assert double().double_held() <= held
    assert cli("check", bundle).status == 1


def test_asking_for_cuda_is_an_error(cli, exported_bundles):
    with pytest.raises(CheckFailed, match="self-test case 1 fails on cuda:0"):
        Translator(exported_bundles("en-zh"), "cuda")
    outcome = cli("translate", exported_bundles("en-zh"), "--device", "cuda", stdin=b"Go.")
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (1, "", 1)


def test_it_is_skipped_on_the_gpu_that_verified_the_bundle(bundles, exported_bundles, tmp_path):
    here = platform_in_use(Translator(bundles("en-zh"), "cuda"))
    assert (here.device, here.hardware) == ("cuda", "CUDA double")
    copy = altering.copy(exported_bundles("en-zh"), tmp_path)
    altering.reseal(copy, Manifest.read(copy), platforms=(here,))
    assert "cudaGraphLaunch" not in traced(lambda: Translator(copy, "cuda"))
    another = dataclasses.replace(here, hardware="NVIDIA L4")
    altering.reseal(copy, Manifest.read(copy), platforms=(another,))
    assert Translator(copy).device == "cpu"
