"""A peer that computed something else would make the comparison worthless."""

import ctypes
import re
import subprocess
from dataclasses import dataclass, field

import pytest

from benchmarks import c_library, racing, reference_peers
from benchmarks.contenders import Contender
from benchmarks.revisions import ROOT
from benchmarks.trial import Job, Measurement
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from tests.support.paths import EXAMPLE, SAMPLE


@pytest.mark.parametrize("peer", ["loop", "ctranslate2"])
def test_a_peer_gives_our_tokens(translator, tmp_path, peer):
    checkpoint = load_checkpoint(str(EXAMPLE), ImportOptions())
    eager = checkpoint.model, checkpoint.special_ids, "cpu"
    if peer == "loop":
        decode = reference_peers.PlainLoop(*eager)
    else:
        pytest.importorskip("ctranslate2")
        decode = reference_peers.ctranslate2_translate(*eager, tmp_path)
    sources = [translator.codec.encode(line).ids for line in SAMPLE[:8]]
    for beams in 1, 4:
        ours = translator.translate(sources, beams=beams, min_new_tokens=6, max_new_tokens=6)
        assert decode(sources, beams, 6) == [result.token_ids for result in ours]


@pytest.mark.parametrize(
    ("struct", "name"), [(c_library.OpenOptions, "open"), (c_library.SearchOptions, "search")]
)
def test_a_struct_is_the_start_of_the_headers(struct, name):
    header = re.sub(r"(?s)/\*.*?\*/", "", (ROOT / "embed/include/seqport.h").read_text())
    [body] = re.findall(rf"struct seqport_{name}_options {{(.*?)}}", header, re.DOTALL)
    declared = re.findall(r"(\w+)\*?\s+(\w+);", body)[: len(struct._fields_)]
    expected = tuple(
        (
            member,
            getattr(
                ctypes, "c_char_p" if kind == "char" else re.sub(r"(?<=\d)_t", "", f"c_{kind}")
            ),
        )
        for kind, member in declared
    )
    assert struct._fields_ == expected


@dataclass(frozen=True)
class ScriptedPeer(Contender):
    """It is fastest with MKL unpacked, on two threads or in batches of 64."""

    tried: list = field(default_factory=list, compare=False)

    def run(self, job, setting, patience=None):
        self.tried.append(setting)
        seconds = 1 if setting["CT2_USE_MKL"] == "1" else 2
        seconds += len(setting.keys() & {"CT2_USE_EXPERIMENTAL_PACKED_GEMM", "CT2_FORCE_CPU_ISA"})
        if setting["intra"] == 1 and setting.get("batch") != 64:
            seconds += 0.5
        if patience and seconds > patience:
            raise subprocess.TimeoutExpired("peer", patience)
        return Measurement([], len(job.lines), [seconds], 0, 0)


@pytest.mark.parametrize(
    ("one_by_one", "division"),
    [(True, {"inter": 1, "intra": 2}), (False, {"inter": 2, "intra": 1, "batch": 64})],
)
def test_the_peers_best_setting_is_found_once_for_a_job(
    tmp_path, monkeypatch, one_by_one, division
):
    monkeypatch.setattr(racing.metadata, "version", lambda _: "4")
    monkeypatch.setattr(racing, "processor", lambda: "any")
    monkeypatch.setattr(racing, "has_avx512", lambda: True)
    peer = ScriptedPeer("CTranslate2", "int8", tmp_path / "model", threads=2)
    job, best = Job(["a"] * 256, one_by_one=one_by_one), division | {"CT2_USE_MKL": "1"}
    assert racing.best_setting(peer, job) == best
    peer.tried.clear()
    assert racing.best_setting(peer, job) == best
    assert not peer.tried
    racing.best_setting(peer, job._replace(max_tokens=5))
    assert peer.tried
