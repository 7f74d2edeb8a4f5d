"""`generate.onnx` on a plain session, against the driver, which is held to generate()."""

import dataclasses
import itertools
import random

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from seqport import Translator
from seqport.arrays import pad
from seqport.export.generate.graph import generate_graph, unsupported_default
from tests.support import tiny
from tests.support.architectures import generated
from tests.support.families import FAMILIES
from tests.support.one_call import generate
from tests.support.paths import SAMPLE
from tests.support.searching import option_grid


def margin(translator, source, *outputs):
    """How far apart the driver scores two outputs' tokens, at the step where they part."""
    step = next(n for n, (a, b) in enumerate(itertools.zip_longest(*outputs)) if a != b)
    first, second = translator.score([source] * 2, outputs)
    return abs(first.token_log_probabilities[step] - second.token_log_probabilities[step])


def assert_as_the_driver(translator, session, sources, options):
    """In fp16 and int8 the two round differently, so one row may diverge at a near-tie."""
    expected, manifest = translator.translate(sources, options), translator.manifest
    search = {"beams": options.beams, "max_new_tokens": options.max_new_tokens}
    close = {"fp32": 1e-3, "fp16": 0.02, "int8": 0.05}[manifest.precision]
    for rows in slice(None), slice(1):
        found = generate(session, sources[rows], manifest.special_ids.pad, **search)
        others = 0
        for ids, score, source, result in zip(*found, sources[rows], expected[rows], strict=True):
            others += ids != result.token_ids
            if ids != result.token_ids and options.beams == 1:  # it then goes its own way
                assert margin(translator, source, ids, result.token_ids) <= close
            else:
                assert score == pytest.approx(result.score, rel=close, abs=close)
        assert others <= (manifest.precision != "fp32")


def session_with(bundle, translator, options):
    graphs = (ir.from_proto(onnx.load(bundle / f"{name}.onnx")) for name in ("encoder", "decoder"))
    model = generate_graph(*graphs, dataclasses.replace(translator.manifest, search=options))
    return onnxruntime.InferenceSession(ir.to_proto(model).SerializeToString())


IN_EVERY_PRECISION = "t5", "bart", "marian"


@pytest.mark.parametrize(
    ("model", "precision"),
    [
        *(("en-zh", precision) for precision in ("fp32", "fp16", "int8")),
        *(
            pytest.param(family, precision, marks=pytest.mark.exhaustive)
            for family in FAMILIES
            for precision in ("fp32", "fp16", "int8")
            if precision == "fp32" or family in IN_EVERY_PRECISION
        ),
        *(
            pytest.param("t5gemma", precision, marks=pytest.mark.exhaustive)
            for precision in ("fp32", "fp16", "int8")
        ),
        pytest.param("blenderbot", "fp32", marks=pytest.mark.exhaustive),
        *(
            pytest.param(family, precision, marks=pytest.mark.full)
            for family in FAMILIES
            for precision in ("fp16", "int8")
            if family not in IN_EVERY_PRECISION
        ),
    ],
)
def test_it_gives_the_drivers_ids(bundles, capfd, model, precision):
    translator = Translator(bundle := bundles(model, precision), "cpu", kernels=False)
    if "generate.onnx" not in translator.manifest.files:
        assert translator.manifest.languages and not translator.manifest.target_lang  # noqa: PT018
        return
    assert (bundle / "generate.onnx").stat().st_size < 2**20
    sources = (
        [translator.codec.encode(line).ids for line in SAMPLE[:12]]
        if model == "en-zh"
        else tiny.sources(6, 60)
    )
    capfd.readouterr()
    session = onnxruntime.InferenceSession(bundle / "generate.onnx")
    for beams in 1, 3:
        options = translator.options.replace(beams=beams, max_new_tokens=14)
        assert_as_the_driver(translator, session, sources, options)
    assert "TensorScatter" not in capfd.readouterr().err


@pytest.mark.parametrize(("name", "value"), [("beams", 0), ("beams", 65), ("max_new_tokens", -1)])
def test_a_value_out_of_range_is_named(bundle, name, value):
    session = onnxruntime.InferenceSession(bundle / "generate.onnx")
    with pytest.raises(Exception, match=f"{name} must be from 1 to"):
        generate(session, [[5, 6]], 0, **{name: value})


def test_its_defaults_are_the_bundles(bundle, translator):
    onnx.checker.check_model(bundle / "generate.onnx")
    ids, mask = pad([translator.codec.encode(line).ids for line in SAMPLE[:5]], 0)
    session = onnxruntime.InferenceSession(bundle / "generate.onnx")
    tokens, lengths, _ = session.run(None, {"source_ids": ids, "source_mask": mask})
    expected = [result.token_ids for result in translator.translate(SAMPLE[:5], raw=True)]
    np.testing.assert_array_equal(tokens, pad(expected)[0])
    assert lengths.tolist() == list(map(len, expected))


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.exhaustive) for n in range(4, 24))]
)
def test_it_honours_every_constraint(bundles, seed):
    translator, sources = Translator(bundle := bundles("t5"), "cpu"), tiny.sources(7, 90)
    usual = [result.token_ids for result in translator.translate(sources, max_new_tokens=9)]
    options = option_grid(random.Random(seed), usual, 1).replace(target_prefix=(), n_best=1)
    assert_as_the_driver(translator, session_with(bundle, translator, options), sources, options)


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("beams", [1, 3])
def test_the_sources_ngrams_are_banned_as_generate_bans_them(bundles, tiny_t5, size, beams):
    """Each source holds what the model says for it, so that the ban has work to do."""
    translator, sources = Translator(bundle := bundles("t5"), "cpu"), tiny.sources(12, 90)
    options = translator.options.replace(beams=beams, max_new_tokens=12)
    for _ in range(2):
        usual = [result.token_ids for result in translator.translate(sources, options)]
        sources = [[*ids, *said] for ids, said in zip(sources, usual, strict=True)]
    usual = [result.token_ids for result in translator.translate(sources, options)]
    ban, special = {"encoder_no_repeat_ngram_size": size}, translator.manifest.special_ids
    expected = generated(tiny_t5, sources, special, num_beams=beams, max_new_tokens=12, **ban)
    assert expected != usual
    options = options.replace(**ban)
    assert [result.token_ids for result in translator.translate(sources, options)] == expected
    assert_as_the_driver(translator, session_with(bundle, translator, options), sources, options)


@pytest.mark.parametrize(
    "change", [{"sample": True}, {"target_prefix": (5,)}, {"n_best": 2, "beams": 2}]
)
def test_a_default_that_it_lacks_is_named(translator, change):
    manifest = dataclasses.replace(translator.manifest, search=translator.options.replace(**change))
    assert unsupported_default(manifest) == next(iter(change))


@pytest.mark.exhaustive
def test_it_is_left_out_where_calls_choose_the_language(cli, checkpoints, tmp_path):
    outcome = cli("export", checkpoints("m2m100"), "-o", tmp_path / "bundle")
    assert "generate.onnx is left out, since it cannot honour a target language" in outcome.err
    assert not (tmp_path / "bundle/generate.onnx").exists()
