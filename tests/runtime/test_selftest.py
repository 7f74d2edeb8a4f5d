import pytest

from seqport import CheckFailed, Translator
from seqport.pipeline import export
from seqport.runtime import SelfTest, selftest
from tests.support import bundles as altering
from tests.support.paths import SAMPLE, TINY


def test_other_texts_are_tried_when_every_case_is_unstable(translator, monkeypatch):
    texts, noisy_outputs = SAMPLE[:2], selftest.noisy_outputs
    unstable = [translator.codec.encode(text).ids for text in texts]

    def noisy(translator, sources, *rest):
        if sources[0] in unstable:
            return [None] * len(sources)
        return noisy_outputs(translator, sources, *rest)

    monkeypatch.setattr(selftest, "noisy_outputs", noisy)
    recorded = SelfTest.record([translator], texts)
    assert len(recorded.cases) == 8
    assert {case.text for case in recorded.cases}.isdisjoint(texts)
    recorded.run(translator)


@pytest.mark.exhaustive
def test_export_fails_when_no_case_is_stable(tmp_path, monkeypatch):
    monkeypatch.setitem(selftest._ROUNDING, "fp32", 1e4)
    monkeypatch.setattr(selftest, "_NOISY_RUNS", 32)
    monkeypatch.setattr(selftest, "_LENGTHS", (2,))
    with pytest.raises(CheckFailed, match="no self-test case is stable"):
        export(TINY, tmp_path / "bundle", heads=4, device="cpu")
    assert not (tmp_path / "bundle").exists()


def test_a_stored_self_test_without_cases_does_not_pass(cli, bundle, translator, tmp_path):
    SelfTest(()).write(copy := altering.copy(bundle, tmp_path))
    altering.reseal(copy, translator.manifest)
    assert cli("check", copy).refused("no cases", "export again")
    assert Translator(copy, "cpu").translate(SAMPLE[:1]) == translator.translate(SAMPLE[:1])
