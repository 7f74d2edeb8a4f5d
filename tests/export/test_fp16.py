import onnx
import pytest

from seqport import CheckFailed, Translator
from seqport.eval.parity.layers import first_departure
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.pipeline import export
from tests.support import tiny
from tests.support.paths import EXAMPLE, SAMPLE

HALF, SINGLE = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT


def product_types(bundle):
    graph = onnx.load(bundle / "decoder.onnx", load_external_data=False).graph
    types = {tensor.name: tensor.data_type for tensor in graph.initializer}
    products = (node for node in graph.node if node.op_type in ("MatMul", "Gemm", "HalfLinear"))
    return {node.name.partition("/")[0]: types[node.input[1]] for node in products}


def test_fp16_is_half_the_size_and_says_the_same(bundles, translator):
    half = bundles("en-zh", "fp16")
    onnx.checker.check_model(half / "decoder.onnx", full_check=True)
    assert set(product_types(half).values()) == {HALF}
    sizes = [(folder / "weights.bin").stat().st_size for folder in (half, translator.bundle.path)]
    assert sizes[0] < 0.51 * sizes[1]
    ours, theirs = Translator(half, "cpu").translate(SAMPLE), translator.translate(SAMPLE)
    assert sum(a.text == b.text for a, b in zip(ours, theirs, strict=True)) >= 0.97 * len(SAMPLE)


@pytest.mark.parametrize(
    "module", [None, "encoder.layers.1.ffn", "decoder.layers.2.ffn", "generator"]
)
def test_a_fault_is_placed_among_the_fused_operators(bundles, module):
    eager = load_checkpoint(str(EXAMPLE), ImportOptions()).model
    if module:
        bias = eager.get_parameter(f"{module}.{'linear' if module == 'generator' else 'norm'}.bias")
        bias.data = bias.data + 1
    with Translator(bundles("en-zh", "fp16"), "cpu") as translator:
        assert first_departure(translator, eager, [5, 6, 7, 3], [2, 8, 9], 0.02) == module


def test_ids_that_pad_the_generator_are_never_chosen(bundles):
    with Translator(bundles("ids", "fp16"), "cpu") as translator:
        size = translator.manifest.target_vocabulary.size
        options = {"sample": True, "temperature": 50, "top_k": 0, "seed": 0, "min_new_tokens": 20}
        results = translator.translate([[5, 6]] * 20, max_new_tokens=20, **options)
    assert size % 8
    assert max(token for result in results for token in result.token_ids) == size - 1


@pytest.mark.exhaustive
def test_a_residual_stream_like_t5s_is_scaled_into_range(tmp_path):
    model = tiny.overflowing_t5(tmp_path / "model", factor=4e4)
    export(model, tmp_path / "bundle", precision="fp16", device="cpu")  # which compares with eager
    assert set(product_types(tmp_path / "bundle").values()) == {HALF}
    with Translator(tmp_path / "bundle", "cpu") as translator:
        eager = load_checkpoint(str(model), ImportOptions()).model
        assert first_departure(translator, eager, [5, 6, 7, 1], [0, 8, 9], 0.02) is None


@pytest.mark.exhaustive
def test_what_would_overflow_stays_in_fp32(bundles):
    types = product_types(bundles("t5-overflowing", "fp16"))
    assert [name for name, kind in types.items() if kind == SINGLE] == ["decoder.layers.0.ffn.w2"]


@pytest.mark.exhaustive
def test_a_cache_that_would_overflow_is_refused(tmp_path):
    model = tiny.overflowing_t5(tmp_path / "model", "layer.0.SelfAttention.v", 4e4)
    with pytest.raises(CheckFailed, match=r"decoder\.layers\.0\.self_mha.* export as fp32"):
        export(model, tmp_path / "bundle", precision="fp16", device="cpu")
