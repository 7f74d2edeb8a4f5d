import itertools
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from seqport import CheckFailed, Result, SegmentError, SeqportError, Translator
from seqport.arrays import batches_by_length
from seqport.runtime.backends import sessions
from tests.support import bundles as altering
from tests.support.paths import ROOT, SAMPLE


def texts(results):
    return [result.text for result in results]


def test_it_translates(translator):
    [result] = translator.translate(["Where is the station?"], beams=4)
    assert result.text.startswith("车站在哪")
    assert result.text.endswith("？")
    assert not result.truncated
    assert -1 < result.score < 0


def test_blank_segments_stay_blank(translator):
    first, blank, spaces, last = translator.translate([SAMPLE[0], "", " \t", SAMPLE[1]])
    assert blank == spaces == Result("", [], 0.0)
    assert texts([first, last]) == texts(translator.translate(SAMPLE[:2]))
    assert translator.translate([]) == []


@pytest.mark.parametrize("model", ["en-zh", "t5"])
def test_padding_does_not_leak(bundles, model):
    translator = Translator(bundles(model), workers=1)
    short, long = [5, 6, 7], [8 + i % 50 for i in range(200)]
    [alone] = translator.translate([short], max_new_tokens=20)
    for batch in [short, long], [long, short]:
        beside = translator.translate(batch, max_new_tokens=20)[batch.index(short)]
        assert beside.token_ids == alone.token_ids
        assert beside.score == pytest.approx(alone.score, abs=1e-4)


def test_a_huge_call_keeps_its_order(translator):
    alone = [translator.translate([line], beams=4)[0].text for line in SAMPLE[:30]]
    assert texts(translator.translate(SAMPLE[:30] * 100, beams=4)) == alone * 100


def test_batches_keep_to_the_budget_and_hold_each_sentence_once():
    lengths = np.random.default_rng(0).integers(0, 300, 500).tolist()
    batches = list(batches_by_length(lengths, max_rows=16, max_tokens=256))
    assert sorted(itertools.chain(*batches)) == [i for i, n in enumerate(lengths) if n]
    for batch in batches:
        assert len(batch) <= 16
        assert len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= 256


def test_streaming_reads_a_bounded_way_ahead(bundle):
    read = itertools.count()
    endless = (SAMPLE[next(read) % 10] for _ in itertools.repeat(0))
    with Translator(bundle, threads=1, batch_size=2) as translator:
        assert len(list(itertools.islice(translator.translate_iter(endless), 5))) == 5
    assert next(read) < 100


def test_threads_share_a_translator(translator):
    with ThreadPoolExecutor(8) as pool:
        shared = list(pool.map(lambda line: translator.translate([line])[0].text, SAMPLE))
    assert shared == texts(translator.translate(SAMPLE))


def test_opening_a_bundle_leaves_standard_output_alone(bundle, monkeypatch):
    """It belongs to every thread of the program."""
    runtime, seen = sessions.onnxruntime(), []
    opening = runtime.InferenceSession
    monkeypatch.setattr(
        runtime, "InferenceSession", lambda *a, **k: seen.append(sys.stdout) or opening(*a, **k)
    )
    Translator(bundle, "cpu")
    assert seen == [sys.stdout] * 2


def test_the_source_limit_is_exact(bundles):
    translator = Translator(bundles("ids"))
    fitting = translator.translate([[3] * 1023, [3] * 1024], max_new_tokens=2)
    assert not any(result.source_truncated for result in fitting)
    with pytest.raises(SegmentError, match=r"line 2: 1025 tokens, over .* 1024"):
        translator.translate([[3], [3] * 1025])
    [cut] = translator.translate([[3] * 1025], max_new_tokens=2, truncate=True)
    assert (cut.token_ids, cut.truncated, cut.source_truncated) == (
        fitting[1].token_ids,
        True,
        True,
    )


def test_truncation_keeps_the_end_marker(translator):
    source = translator.codec.encode("the " * 2000, truncate=True)
    assert (len(source.ids), source.ids[-1]) == (1024, 3)


def test_output_cut_at_the_limit_is_flagged(translator):
    [whole] = translator.translate(SAMPLE[:1])
    [cut] = translator.translate(SAMPLE[:1], max_new_tokens=2)
    assert (cut.token_ids, cut.truncated, whole.truncated) == (whole.token_ids[:2], True, False)


def test_the_longest_output_stays_within_the_positions(bundles):
    [result] = Translator(bundles("ids")).translate([[3]], min_new_tokens=1024, max_new_tokens=1024)
    assert len(result.token_ids) == 1024


@pytest.mark.parametrize(
    ("segments", "options", "cause"),
    [
        ("one string", {}, "not one string"),
        ([None], {}, "string or a sequence"),
        ([b"bytes"], {}, "string or a sequence"),
        (["\ud800"], {}, "not valid Unicode"),
        ([[3000]], {}, "from 0 to 2999"),
        ([[-1]], {}, "from 0 to 2999"),
        (["a"], {"beams": 0}, "beams must be"),
        (["a"], {"beams": "4"}, "beams cannot be"),
        (["a"], {"num_beams": 4}, "unknown search option: num_beams"),
        (["a"], {"length_penalty": float("nan")}, "length_penalty"),
        (["a"], {"max_new_tokens": 1025}, "limit of 1024"),
        (["a"], {"suppressed_ids": [4000]}, "outside the target vocabulary"),
    ],
)
def test_bad_arguments_are_named(translator, segments, options, cause):
    with pytest.raises(SeqportError, match=cause):
        translator.translate(segments, **options)


def test_a_score_that_is_not_finite_is_an_error(bundle, tmp_path):
    broken = altering.copy(bundle, tmp_path)
    with altering.editing(broken, "decoder.onnx") as graph:
        altering.rewrite_weight(graph, "decoder.layers.2.ffn.w2.bias", lambda bias: bias + np.inf)
    with pytest.raises(CheckFailed, match="not a finite number"):
        Translator(broken).translate(SAMPLE[:1])


def test_translating_loads_no_heavy_library_and_no_telemetry(bundle):
    program = f"""
import os, sys
del os.environ["ORT_DISABLE_TELEMETRY"]
from seqport.cli import main
assert "onnxruntime" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
main(["translate", {str(bundle)!r}])
print(sys.modules.keys() & {{"torch", "transformers", "onnx", "onnxscript", "sacrebleu"}})
"""
    run = subprocess.run(
        [sys.executable, "-c", program], input=b"Hello.", capture_output=True, cwd=ROOT / "src"
    )
    assert run.stdout.splitlines()[1:] == [b"set()"], run.stderr


@pytest.mark.skipif(
    (platform.system(), platform.machine()) != ("Linux", "x86_64"), reason="it is set only there"
)
def test_only_the_workers_flush_denormals(bundle):
    def is_flushed():
        return np.float32(1e-37) * np.float32(1e-3) == 0

    with Translator(bundle, "cpu") as translator:
        assert translator.workers.call(is_flushed)
        assert not is_flushed()
