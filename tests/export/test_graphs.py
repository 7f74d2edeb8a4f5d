"""The graphs as someone else's driver would meet them: by ONNX Runtime and the documented names."""

import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.torch import load_file, save_file

from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.pipeline import export
from tests.support.engines import backend_of
from tests.support.paths import EXAMPLE, ROOT, SAMPLE, TINY

GRAPHS = "encoder.onnx", "decoder.onnx"


def run(session, feed):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def test_the_tutorial_probabilities_come_through_onnx(bundles):
    expected = json.loads(TINY.with_name("expected.json").read_text())
    encoder, decoder = (onnxruntime.InferenceSession(bundles("ids") / name) for name in GRAPHS)
    source, target = np.array(expected["source_ids"]), np.array(expected["target_ids"])
    memory = run(encoder, {"source_ids": source, "source_mask": source != 0})
    cache = {name.replace("memory", "cache"): np.zeros((3, 4, 16), "f") for name in memory}
    for step in range(4):
        feed = {
            "tokens": target[:, [step]],
            "positions": np.full(3, step),
            "slots": np.full(3, step),
            "source_mask": source != 0,
            "target_mask": np.tile(np.arange(4) <= step, (3, 1, 1)),
            "k": np.array([2]),
            "wanted_ids": np.tile(np.arange(13), (3, 1)),
        }
        outputs = run(decoder, feed | memory | cache)
        cache = {name: outputs[f"next_{name}"] for name in cache}
        np.testing.assert_array_equal(outputs["wanted_logits"], outputs["logits"])
        probabilities = np.exp(outputs["logits"] - outputs["log_normalizer"])
        for row, steps in enumerate(expected["probabilities"]):
            if step < len(steps):
                np.testing.assert_allclose(probabilities[row], steps[step], atol=1e-5, rtol=0)
                assert outputs["top_ids"][row].tolist() == np.argsort(steps[step])[:-3:-1].tolist()


@pytest.mark.parametrize("model", ["en-zh", "t5"])
@pytest.mark.parametrize("name", GRAPHS)
def test_fp32_is_standard_onnx_with_fused_attention(bundles, model, name):
    onnx.checker.check_model(bundles(model) / name, full_check=True)
    graph = onnx.load(bundles(model) / name)
    assert [(opset.domain, opset.version) for opset in graph.opset_import] == [("", 24)]
    assert graph.ir_version == 10
    operators = {node.op_type for node in graph.graph.node}
    assert "Attention" in operators
    assert "Softmax" not in operators


def signature(bundle):
    graphs = [onnx.load(bundle / name, load_external_data=False).graph for name in GRAPHS]
    return [
        (
            value.name,
            [axis.dim_param for axis in value.type.tensor_type.shape.dim if axis.dim_param],
        )
        for graph in graphs
        for value in (*graph.input, *graph.output)
        if not value.name.endswith("_2")
    ]


def test_every_family_and_precision_has_one_signature(bundles):
    expected = signature(bundles("t5"))
    assert ("target_mask", ["batch", "beams", "slots"]) in expected
    assert ("cache_keys_0", ["batch", "slots"]) in expected
    assert signature(bundles("en-zh")) == expected
    expected.remove(("logits", ["hypotheses"]))  # the fused ranking never stores them
    assert signature(bundles("en-zh", "int8")) == expected


def test_a_tied_table_is_stored_once(bundles):
    places = [
        {entry.key: entry.value for entry in tensor.external_data}["offset"]
        for name in GRAPHS
        for tensor in onnx.load(bundles("t5") / name, load_external_data=False).graph.initializer
        if tensor.dims == [96, 24]
    ]
    assert len(places) >= 2
    assert len(set(places)) == 1


@pytest.mark.exhaustive
def test_export_repeats_byte_for_byte_and_leaks_no_path(bundles, tmp_path):
    export(shutil.copy(TINY, tmp_path), tmp_path / "again", heads=4, device="cpu")
    for name in (*GRAPHS, "weights.bin"):
        content = (tmp_path / "again" / name).read_bytes()
        assert content == (bundles("ids") / name).read_bytes()
        assert str(ROOT).encode() not in content
        assert b"site-packages" not in content


def test_int8_is_small_and_ignores_its_neighbours(bundles):
    bundle = bundles("en-zh", "int8")
    assert (bundle / "weights.bin").stat().st_size < 0.7 * (
        EXAMPLE / "model.safetensors"
    ).stat().st_size
    alone, batched = (Translator(bundle, batch_size=n).translate(SAMPLE) for n in (1, 64))
    assert alone == batched  # scores too, to the bit


@pytest.mark.parametrize("family", ["t5", "bart", "marian", "mbart50"])
@pytest.mark.exhaustive
def test_int8_ignores_its_neighbours_in_each_kind_of_layer(bundles, family):
    bundle = bundles(family, "int8")
    alone, batched = (
        Translator(bundle, batch_size=n).translate(SAMPLE[:9], beams=3, max_new_tokens=12)
        for n in (1, 64)
    )
    assert alone == batched


@pytest.mark.parametrize("model", ["en-zh", "bart"])
def test_int8_has_no_product_or_cache_in_floats(bundles, model):
    graph = onnx.load(bundles(model, "int8") / "decoder.onnx", load_external_data=False).graph
    [cache] = [value for value in graph.input if value.name == "cache_keys_0"]
    assert onnx.TensorProto.DataType.Name(cache.type.tensor_type.elem_type) == "UINT8"
    assert not {"MatMul", "Gemm", "Attention"} & {node.op_type for node in graph.node}


@pytest.mark.full
@pytest.mark.skipif(
    not shutil.which("valgrind"), reason="needs valgrind, as a processor without VNNI"
)
def test_int8_passes_its_self_test_where_sums_would_saturate(bundles):
    command = ["valgrind", "-q", "--tool=none", sys.executable, "-m", "seqport", "check"]
    done = subprocess.run(
        [*command, bundles("en-zh", "int8"), "--threads", "1"], capture_output=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.exhaustive
def test_int8_keeps_attention_that_is_spread_over_a_long_source(tmp_path):
    """Each of these weights is under half of 1/255, and would round to nothing by itself."""
    model = shutil.copytree(EXAMPLE, tmp_path / "model")
    weights = load_file(model / "model.safetensors")
    blind = {k: v * ("cross_mha.W_Q" not in k) for k, v in weights.items()}
    save_file(blind, model / "model.safetensors")
    scores = []
    for precision in "fp32", "int8":
        export(model, tmp_path / precision, precision=precision, device="cpu")
        translator = Translator(tmp_path / precision, "cpu")
        source = translator.codec.encode("Where is the station?").ids * 100
        scores += translator.score([source], ["车站在哪里？"])
    assert backend_of(translator).graphs.dtype == np.uint8
    exact, rounded = (score.token_log_probabilities for score in scores)
    assert rounded == pytest.approx(exact, abs=0.3)


@pytest.mark.exhaustive
def test_int8_takes_biases_that_are_all_zero(tmp_path):
    """As BART's last one is."""
    weights = {k: v * (not k.endswith("bias")) for k, v in load_file(TINY).items()}
    save_file(weights, tmp_path / "model.safetensors")
    made = export(tmp_path / "model.safetensors", tmp_path / "bundle", heads=4, precision="int8")
    assert made.parity["cpu"].mean_error < 0.12


@pytest.mark.exhaustive
def test_outlying_channels_do_no_harm(bundles, tmp_path):
    model = shutil.copytree(EXAMPLE, tmp_path / "model")
    weights = {k: v.float() for k, v in load_file(model / "model.safetensors").items()}
    for name in (
        "w1.weight",
        "w1.bias",
    ):  # the same function, through a few channels 500 times as large
        weights[f"decoder.layers.1.ffn.{name}"][:64] *= 500
    weights["decoder.layers.1.ffn.w2.weight"][:, :64] /= 500
    save_file(weights, model / "model.safetensors")
    made = export(model, tmp_path / "bundle", precision="int8")
    without = Manifest.read(bundles("en-zh", "int8")).parity["cpu"].mean_error
    assert made.parity["cpu"].mean_error < 1.5 * without


@pytest.mark.full
def test_a_model_that_int8_would_harm_is_refused(cli, checkpoints, tmp_path):
    outcome = cli("export", checkpoints("t5-v1.1"), "-o", tmp_path / "b", "--precision", "int8")
    assert (outcome.status, (tmp_path / "b").exists()) == (1, False)
    assert outcome.err.endswith("; export it in fp32\n")
