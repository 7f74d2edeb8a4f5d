"""Faults planted in exported bundles. The gate must fail each, and say where it lies."""

import dataclasses
import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from sentencepiece import sentencepiece_model_pb2

from seqport.bundle.manifest import Manifest
from seqport.runtime.search.constraints import Constraints
from seqport.runtime.search.hypotheses import HypothesisSearch
from tests.support import bundles as altering
from tests.support.paths import EXAMPLE, SAMPLE


def detour(graph, name, *steps, **constants):
    """Pass the input `name` through some operators before anything reads it."""
    for node in graph.node:
        node.input[:] = [f"{name}{len(steps)}" if each == name else each for each in node.input]
    graph.initializer.extend(numpy_helper.from_array(np.array(v), k) for k, v in constants.items())
    for i, (op_type, others, attributes) in enumerate(steps):
        inputs = [f"{name}{i or ''}", *others]
        graph.node.insert(i, helper.make_node(op_type, inputs, [f"{name}{i + 1}"], **attributes))


def mask_ignored(name):
    return lambda graph: detour(graph, name, ("Or", ["always"], {}), always=True)


def position_off_by_one(graph):
    detour(graph, "positions", ("Add", ["one"], {}), one=1)


def ancestry_ignored(graph):
    """Each beam sees what any beam sees."""
    to_int, to_bool = ({"to": kind} for kind in (TensorProto.INT32, TensorProto.BOOL))
    steps = ("Cast", [], to_int), ("ReduceMax", ["axes"], {}), ("Cast", [], to_bool)
    detour(graph, "target_mask", *steps, ("Or", ["target_mask"], {}), axes=[1])


def embedding_scale_lost(graph):
    [node] = [node for node in graph.node if node.name.endswith("coder.emb/Mul")]
    altering.rewrite_weight(graph, node.input[1], np.ones_like)


def keys_and_values_swapped(graph):
    """In int8 the two differ in type, so each is shifted into the other's range."""
    names = "memory_keys_1", "memory_values_1"
    kinds = {each.name: each.type.tensor_type.elem_type for each in graph.input}
    for node in graph.node:
        node.input[:] = [f"{each}.swapped" if each in names else each for each in node.input]
    for name, other in names, names[::-1]:
        shift = 0 if kinds[name] == kinds[other] else 128 if name == names[0] else -128
        graph.initializer.append(numpy_helper.from_array(np.float32(shift), f"{name}.shift"))
        for node in (
            helper.make_node("Cast", [f"{name}.moved"], [f"{name}.swapped"], to=kinds[name]),
            helper.make_node("Add", [f"{name}.float", f"{name}.shift"], [f"{name}.moved"]),
            helper.make_node("Cast", [other], [f"{name}.float"], to=TensorProto.FLOAT),
        ):
            graph.node.insert(0, node)


def scaled(name, factor):
    return lambda graph: altering.rewrite_weight(graph, name, lambda weight: weight * factor)


def norm_scaled(module, factor):
    def plant(graph):
        # In fp16 it is fused with the residual sum, and its gain comes after the two terms.
        gains = {".norm/LayerNormalization": 1, "/SkipLayerNormalization": 2, "/HalfNorm": 2}
        [gain] = [
            node.input[place]
            for node in graph.node
            for name, place in gains.items()
            if node.name.startswith(module + name)
        ]
        scaled(gain, factor)(graph)

    return plant


def rounded_to_three_bits(graph):
    for name in [
        tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.INT8
    ]:
        altering.rewrite_weight(graph, name, lambda weight: np.trunc(weight / 32) * 32)


def one_scale_for_a_batch(graph):
    """What `quantize_dynamic` does, and coarse enough for so small a model to show it."""
    graph.initializer.append(numpy_helper.from_array(np.float32(2), "coarser"))
    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "ReduceMax" and node.name.startswith("Linear"):
            result, node.output[0] = node.output[0], f"{node.output[0]}.all"
            whole, spread = f"{result}.whole", f"{result}.spread"
            for offset, (op_type, inputs, output) in enumerate(
                [
                    ("ReduceMax", [node.output[0]], whole),
                    ("Max", [node.output[0], whole], spread),
                    ("Mul", [spread, "coarser"], result),
                ],
                1,
            ):
                graph.node.insert(place + offset, helper.make_node(op_type, inputs, [output]))


def wrong_end_id(bundle):
    manifest = Manifest.read(bundle)
    altering.reseal(
        bundle, manifest, special_ids=dataclasses.replace(manifest.special_ids, end=(5,))
    )


def shifted_vocabulary(name):
    def shift(bundle):
        manifest, model = Manifest.read(bundle), sentencepiece_model_pb2.ModelProto()
        model.ParseFromString((bundle / name).read_bytes())
        model.pieces.insert(10, model.pieces.pop())
        (bundle / name).write_bytes(model.SerializeToString())
        altering.reseal(bundle, manifest)

    return shift


def in_graph(name, fault, inline=False):
    def plant(bundle):
        with altering.editing(bundle, f"{name}.onnx", inline) as graph:
            fault(graph)

    return plant


FAULTS = {
    "source mask ignored": (
        in_graph("encoder", mask_ignored("source_mask")),
        "encoder",
        "encoder.layers.0.mha",
    ),
    "source mask ignored by the decoder": (
        in_graph("decoder", mask_ignored("source_mask")),
        "decoder",
        "decoder.layers.0.cross_mha",
    ),
    "causal mask dropped": (
        in_graph("decoder", mask_ignored("target_mask")),
        "decoder",
        "decoder.layers.0.self_mha",
    ),
    "position off by one": (in_graph("decoder", position_off_by_one), "decoder", "decoder.pos"),
    "embedding scale lost": (in_graph("encoder", embedding_scale_lost), "encoder", "encoder.emb"),
    "keys and values swapped": (
        in_graph("decoder", keys_and_values_swapped),
        "decoder",
        "decoder.layers.1.cross_mha",
    ),
    "a decoder norm 5% off": (
        in_graph("decoder", norm_scaled("decoder.layers.2.ffn", 1.05)),
        "decoder",
        "decoder.layers.2.ffn",
    ),
    "an encoder norm 5% off": (
        in_graph("encoder", norm_scaled("encoder.layers.1.mha", 1.05)),
        "encoder",
        "encoder.layers.1.mha",
    ),
    "a wrong end id": (wrong_end_id, "tokenizer", None),
    "a shifted source vocabulary": (shifted_vocabulary("source.model"), "tokenizer", None),
    "a shifted target vocabulary": (shifted_vocabulary("target.model"), "tokenizer", None),
    "beam ancestry ignored": (in_graph("decoder", ancestry_ignored), "beams", None),
    "int8: ruinous quantization": (
        in_graph("decoder", rounded_to_three_bits),
        "decoder",
        "decoder.emb",
    ),
    "int8: a scale for a whole batch": (
        in_graph("decoder", one_scale_for_a_batch, inline=True),
        "batching",
        None,
    ),
}


@pytest.fixture
def gate(cli, tmp_path):
    references = (EXAMPLE / "sample.ref1.zh").read_text(encoding="utf-8").splitlines()
    rows = (f"{a}\t{b}\n" for a, b in zip(SAMPLE[:48], references, strict=False))
    (tmp_path / "set.tsv").write_text("".join(rows), encoding="utf-8")

    def run(bundle, *flags):
        flags = "--tsv", tmp_path / "set.tsv", "--max-new-tokens", 24, "--report", tmp_path, *flags
        outcome = cli("eval", bundle, "--device", "cpu", *flags)
        assert outcome.status != 2, outcome.err
        return outcome, json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))

    return run


def planted(bundles, folder, name, precision):
    bundle = altering.copy(bundles("en-zh", precision), folder)
    FAULTS[name][0](bundle)
    return bundle


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found_and_placed(gate, bundles, tmp_path, name):
    outcome, report = gate(planted(bundles, tmp_path, name, "int8" if "int8" in name else "fp32"))
    assert (outcome.status, report["passed"]) == (1, False)
    assert (report["failed_stage"], report["first_layer"]) == FAULTS[name][1:], outcome.out
    assert f"failed at {report['failed_stage']}" in outcome.out


@pytest.mark.exhaustive
@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    ("name", "precision"),
    [(n, p) for n in FAULTS for p in ("fp32", "fp16", "int8") if p == "int8" or "int8" not in n],
)
def test_a_planted_fault_is_caught_or_lies_below_the_noise(
    gate, bundles, tmp_path, name, precision, beams
):
    outcome, _ = gate(planted(bundles, tmp_path, name, precision), "--beams", beams)
    if outcome.status == 0:  # then, alone in fp32, it must err less than honest rounding does
        _, alone = gate(planted(bundles, tmp_path / "exact", name, "fp32"), "--beams", beams)
        _, honest = gate(bundles("en-zh", precision), "--beams", beams)
        assert 1e-4 < alone["parity"]["mean_error"] < honest["parity"]["mean_error"]


def test_noise_passes(gate, bundle, tmp_path):
    in_graph("decoder", scaled("decoder.layers.0.ffn.w1.weight", 1 + 1e-5))(
        copy := altering.copy(bundle, tmp_path)
    )
    assert gate(copy)[0].status == 0


@pytest.mark.parametrize("beams", [1, 3])
@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_fault_in_the_search_itself_is_no_near_tie(gate, bundles, monkeypatch, precision, beams):
    bundle = bundles("en-zh", precision)
    ends = HypothesisSearch._ends
    monkeypatch.setattr(HypothesisSearch, "_may_end", lambda *_: True)
    monkeypatch.setattr(
        HypothesisSearch, "_ends", lambda self, t, n: ends(self, t, n) | (n == 5)[:, None]
    )
    outcome, report = gate(bundle, "--beams", beams)
    assert (outcome.status, report["failed_stage"]) == (1, "search")
    worst = report["parity"]["differences"][0]
    assert not worst["near_tie"]
    assert worst["eager_id"] != worst["bundle_id"]
    assert f"line {worst['line']}, step {worst['step']}" in outcome.out


@pytest.mark.parametrize("beams", [1, 3])
def test_an_ignored_ban_is_no_near_tie(gate, bundle, monkeypatch, beams):
    monkeypatch.setattr(Constraints, "_banned", lambda *_: None)
    assert gate(bundle, "--min-new-tokens", 12, "--beams", beams)[1]["failed_stage"] == "search"


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_honest_bundle_passes(gate, bundles, precision, beams):
    outcome, report = gate(bundles("en-zh", precision), "--beams", beams)
    assert (outcome.status, report["failed_stage"]) == (0, None), outcome.out
    assert all(each["near_tie"] for each in report["parity"]["differences"])
