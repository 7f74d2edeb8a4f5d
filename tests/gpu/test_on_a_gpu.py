"""Values from a real GPU, against eager PyTorch on the CPU. Without a GPU these fail, not skip."""

import functools
import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from seqport import CheckFailed, SeqportError, Translator
from seqport.bundle.manifest import Manifest
from seqport.eval.parity import eager
from seqport.eval.parity.errors import TOLERANCES
from seqport.eval.parity.probes import Probes
from seqport.export.fp16 import halving
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions, SearchOptions
from seqport.pipeline import export
from seqport.runtime.backends.cuda import capture
from seqport.runtime.backends.sessions import onnxruntime
from seqport.runtime.diagnostics import platform_in_use
from tests.support import from_scratch, tiny
from tests.support.embedding import TOOL, run
from tests.support.families import FAMILIES, LANGUAGES
from tests.support.paths import EXAMPLE, SAMPLE
from tests.support.searching import without_end

pytestmark = pytest.mark.gpu

MODELS = "en-zh", "ids", "t5gemma", "roberta", *(name for name in FAMILIES if name not in LANGUAGES)
BUNDLES = [(m, p) for m in (*MODELS, *from_scratch.STYLES) for p in ("fp32", "fp16")] + [
    ("t5-overflowing", "fp16")
]
SEARCHES = [
    {"beams": 1, "max_new_tokens": 70},
    {"beams": 4, "max_new_tokens": 40},
    {"beams": 2, "max_new_tokens": 40, "no_repeat_ngram_size": 3, "repetition_penalty": 1.2},
]
each_bundle = pytest.mark.parametrize(("model", "precision"), BUNDLES)
each_family = pytest.mark.parametrize(
    ("model", "precision"), [(m, p) for m, p in BUNDLES if m not in from_scratch.STYLES]
)
captured_or_not = pytest.mark.parametrize("cuda_graphs", [False, True], ids=["plain", "captured"])
KINDS = {"en-zh": "The default model"} | dict.fromkeys(from_scratch.STYLES, "Modules from scratch")


@functools.cache
def oracle_of(model, origin, precision):
    if style := from_scratch.STYLES.get(model):
        discovered = from_scratch.discovered(style, precision)
        return load_checkpoint(discovered, ImportOptions(**from_scratch.IDS)).oracle
    return load_checkpoint(origin.location, origin.hints).oracle


def oracle_for(model, translator):
    return oracle_of(model, translator.manifest.model, translator.manifest.precision)


@functools.cache
def eager_outputs(oracle, sources, options):
    return eager.generate(oracle, sources, options)


def searches(translator):
    return [translator.options.replace(**changes) for changes in SEARCHES]


def sources_for(translator):
    if translator.manifest.model.location == str(EXAMPLE):
        sources = [translator.codec.encode(line).ids for line in SAMPLE[:50]]
    else:
        sources = tiny.sources(14, translator.manifest.source_vocabulary.size, longest=70)
    return tuple(map(tuple, sources))


@pytest.mark.parametrize(
    ("kind", "model", "precision"),
    [pytest.param(KINDS.get(m, "Other families"), m, p, id=f"{m}-{p}") for m, p in BUNDLES],
)
@pytest.mark.report("{kind}, {precision}")
def test_every_step_matches_eager(bundles, on_gpu, record_property, kind, model, precision):
    """With CUDA graphs and the kernels, and without either."""
    probes = None
    for is_on in True, False:
        with on_gpu(bundles(model, precision), cuda_graphs=is_on, kernels=is_on) as translator:
            probes = probes or Probes(translator.codec, oracle_for(model, translator))
            errors = probes.measure(translator)
        record_property("max_error", errors.max_error)
        record_property("mean_error", errors.mean_error)
        assert errors.within(TOLERANCES[precision]), errors.describe(TOLERANCES[precision])
        assert errors.steps > 800


@pytest.mark.parametrize(
    ("model", "precision"),
    [
        *((m, "fp32") for m in MODELS if m != "en-zh"),
        *(
            pytest.param("en-zh", p, marks=pytest.mark.report("The default model, {precision}"))
            for p in ("fp32", "fp16")
        ),
    ],
)
@captured_or_not
def test_searches_match_eager_alone_and_batched(bundles, on_gpu, model, precision, cuda_graphs):
    translator = on_gpu(bundles(model, precision), cuda_graphs=cuda_graphs)
    oracle, sources = oracle_for(model, translator), sources_for(translator)
    same = []
    for size in len(sources), 1, 3, len(sources):  # buckets come back after others have run
        for options in searches(translator):
            expected = without_end(eager_outputs(oracle, sources, options), oracle)
            parts = (sources[i : i + size] for i in range(0, len(sources), size))
            results = [result for part in parts for result in translator.translate(part, options)]
            same += [r.token_ids == ids for r, ids in zip(results, expected, strict=True)]
    print(model, precision, f"{sum(same)} of {len(same)} outputs are eager's")
    assert sum(same) >= (1 if precision == "fp32" else 0.97) * len(same)


@each_family
@captured_or_not
def test_eager_rescores_each_output_alike(bundles, on_gpu, model, precision, cuda_graphs):
    """Random weights give long outputs full of near-ties, and fp16 overturns one in up to half of
    them. So every step of every output is judged, on the path that the bundle itself took."""
    translator = on_gpu(bundles(model, precision), cuda_graphs=cuda_graphs)
    oracle, sources = oracle_for(model, translator), sources_for(translator)
    tolerance, end = TOLERANCES[precision], translator.codec.special.end[0]
    for size, beams in itertools.product([len(sources), 1, 3, len(sources)], [1, 4]):
        options = SearchOptions(beams=beams, max_new_tokens=70 if beams == 1 else 40)
        forced = int(translator.processor(options).options.forced_first_id is not None)
        parts = (sources[i : i + size] for i in range(0, len(sources), size))
        results = [result for part in parts for result in translator.translate(part, options)]
        outputs = [r.token_ids + [end] * (not r.truncated) for r in results]
        for result, line in zip(results, eager.score(oracle, sources, outputs), strict=True):
            best, taken = line.log_probs[forced:, 0], line.log_probs[forced:, -1]
            assert abs(result.score - taken.sum() / len(line.ids)) <= tolerance.mean_error
            assert beams > 1 or (best - taken).max() <= tolerance.near_tie


@each_bundle
def test_capture_changes_nothing(bundles, model, precision):
    plain, captured = (
        Translator(bundles(model, precision), "cuda", cuda_graphs=on, batch_size=5)
        for on in (False, True)
    )
    for options in searches(plain) * 2:
        sources = sources_for(plain)
        assert captured.translate(sources, options) == plain.translate(sources, options)


@each_bundle
def test_a_self_test_from_the_cpu_passes(cli, bundles, model, precision):
    outcome = cli("check", bundles(model, precision), "--device", "cuda")
    assert outcome.status == 0, outcome.err
    assert "pass on cuda:0" in outcome.out


def test_export_records_that_the_gpu_verified_it(tmp_path):
    export(EXAMPLE, tmp_path / "bundle", precision="fp16")
    manifest = Manifest.read(tmp_path / "bundle")
    assert manifest.verified_on == ("cpu", "cuda")
    assert platform_in_use(Translator(tmp_path / "bundle", "cuda")) in manifest.platforms
    assert "NVIDIA" in manifest.platforms[-1].hardware or "Tesla" in manifest.platforms[-1].hardware


def test_overflow_is_an_error_and_never_a_translation(tmp_path, monkeypatch):
    monkeypatch.setattr(halving, "SAFE_PEAK", float("inf"))
    with pytest.raises(CheckFailed, match=r"not a finite number|does not match"):
        export(tiny.overflowing_t5(tmp_path / "model"), tmp_path / "bundle", precision="fp16")


def test_threads_share_translators_that_capture(bundle, translator):
    pair = [Translator(bundle, "cuda", cuda_graphs=True) for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(lambda n: pair[n % 2].translate(SAMPLE[:n]), range(1, 40))
        texts = [[result.text for result in part] for part in parts]
    expected = [result.text for result in translator.translate(SAMPLE)]
    assert texts == [expected[:n] for n in range(1, 40)]


@captured_or_not
def test_a_memory_limit_changes_only_the_batches(bundle, translator, cuda_graphs):
    cramped = Translator(bundle, "cuda", gpu_memory_mb=64, cuda_graphs=cuda_graphs)
    got, expected = (t.translate(SAMPLE * 4, beams=4) for t in (cramped, translator))
    assert [result.text for result in got] == [result.text for result in expected]
    with pytest.raises(SeqportError, match="not enough memory for one sentence"):
        cramped.translate([[5] * 1000], beams=64, min_new_tokens=200)
    assert cramped.translate(SAMPLE[:1], beams=4)[0].text == expected[0].text


def test_no_capture_fails(bundle, monkeypatch):
    failures, captures = [], []
    monkeypatch.setattr(capture.Recorder, "failed", lambda _, error: failures.append(error))
    monkeypatch.setattr(capture.Recorder, "succeeded", captures.append)
    Translator(bundle, "cuda").translate(SAMPLE, beams=4)
    assert (failures, len(set(captures))) == ([], 2)  # the encoder's recorder, and the decoder's


@pytest.mark.skipif(not TOOL.exists(), reason="needs the C library: make embed")
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_the_c_library_says_what_python_does(bundles, precision):
    bundle, capi = bundles("en-zh", precision), Path(onnxruntime().__file__).parent / "capi"
    [library] = capi.glob("libonnxruntime.so.1.*")
    expected = Translator(bundle, "cuda").translate(SAMPLE, beams=4, raw=True)
    flags = "--device", "cuda", "--raw", "--beams", 4
    done = run(TOOL, bundle, *flags, text="\n".join(SAMPLE), SEQPORT_ONNXRUNTIME=library)
    assert (done.returncode, done.stderr) == (0, b"")  # such as a warning about the kernels
    pairs = zip(done.stdout.decode().splitlines(), expected, strict=True)
    assert sum(line == result.text for line, result in pairs) >= 0.97 * len(SAMPLE)
