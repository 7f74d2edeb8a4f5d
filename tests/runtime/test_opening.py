"""The self-test that runs as a bundle opens, anywhere that export did not verify it."""

import dataclasses

import pytest

from seqport import CheckFailed, Translator
from seqport.bundle.manifest import Manifest
from seqport.runtime import SelfTest, opening
from seqport.runtime.backends.cuda.rearranger import Rearranger
from seqport.runtime.backends.cuda.state import CudaState
from seqport.runtime.backends.sessions import Device
from seqport.runtime.diagnostics import platform_in_use
from tests.support import bundles as altering
from tests.support.engines import with_cuda_logic


def with_wrong_cases(bundle, folder, wrong, **platform):
    """A copy whose cases at these places expect other tokens, verified on a changed platform."""
    with Translator(bundle, "cpu") as translator:
        cases = list(SelfTest.of(translator.bundle).cases)
        elsewhere = dataclasses.replace(platform_in_use(translator), **platform)
    for place in wrong:
        cases[place] = dataclasses.replace(cases[place], token_ids=(5, 6))
    SelfTest(tuple(cases)).write(copy := altering.copy(bundle, folder))
    altering.reseal(copy, Manifest.read(bundle), platforms=(elsewhere,))
    return copy


def test_export_records_where_it_verified(translator):
    [platform] = translator.manifest.platforms
    assert (platform.device, platform.kernels) == ("cpu", None)
    assert {"avx2", "asimd"} & set(platform.hardware.split())


def test_it_is_skipped_where_the_bundle_was_verified(bundle, tmp_path):
    Translator(copy := with_wrong_cases(bundle, tmp_path, range(8)), "cpu").close()
    with Translator(copy, "cpu") as translator, pytest.raises(CheckFailed):
        SelfTest.of(translator.bundle).run(translator)


@pytest.mark.parametrize(
    "platform",
    [{"hardware": "sve"}, {"kernels": "avx512 0123"}, {"onnxruntime": "1.25.0"}],
    ids=lambda change: next(iter(change)),
)
def test_a_processor_that_fails_it_is_an_error(bundle, tmp_path, platform):
    with pytest.raises(CheckFailed, match="self-test case 1 fails on cpu: tokens"):
        Translator(with_wrong_cases(bundle, tmp_path, range(8), **platform), "cpu")


@pytest.mark.parametrize(("wrong", "opens"), [([0], True), ([0, 1], True), ([1, 7], False)])
def test_one_near_tie_in_each_kind_of_search_is_excused(bundle, tmp_path, wrong, opens):
    copy = with_wrong_cases(bundle, tmp_path, wrong, hardware="sve")
    if opens:
        Translator(copy, "cpu").close()
    else:
        with pytest.raises(CheckFailed, match="self-test case 2 fails"):
            Translator(copy, "cpu")


def fault_of_the_cuda_backend(bundle):
    translator = with_cuda_logic(bundle)
    translator.workers.devices = [Device("cuda")]
    cases = SelfTest.of(translator.bundle).cases
    return opening._first_fault(translator.workers, translator.codec, cases)


@pytest.mark.parametrize("model", ["en-zh", "t5", "nllb", "marian"])
def test_a_right_cuda_backend_passes(bundles, model):
    assert fault_of_the_cuda_backend(bundles(model)) is None


def test_a_cache_that_is_lost_as_it_grows_is_caught(bundle, monkeypatch):
    grow = CudaState.grow

    def lossy(state):
        grow(state)
        state._backend.stream.zero(state._cache.view.address, state._cache.view.size)

    monkeypatch.setattr(CudaState, "grow", lossy)
    assert "self-test case 1 fails on cuda:0" in fault_of_the_cuda_backend(bundle)


def test_a_merge_that_misplaces_rows_is_caught(bundle, monkeypatch):
    concatenate = Rearranger.concatenate
    monkeypatch.setattr(
        Rearranger, "concatenate", lambda self, parts, *rest: concatenate(self, parts[::-1], *rest)
    )
    assert "self-test case 1 fails on cuda:0" in fault_of_the_cuda_backend(bundle)


def test_a_bundle_without_cases_opens_elsewhere_with_a_warning(cli, bundle, tmp_path):
    SelfTest(()).write(copy := altering.copy(bundle, tmp_path))
    altering.reseal(copy, Manifest.read(bundle), platforms=())
    outcome = cli("translate", copy, stdin=b"Go.")
    assert (outcome.status, "untested here" in outcome.err) == (0, True)
