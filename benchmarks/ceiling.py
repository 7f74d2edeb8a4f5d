"""How fast a model could run if it were nothing but wide matrix products."""

import timeit

import numpy as np
import onnx_ir as ir

from seqport.export.builder import Builder, tidy
from seqport.export.operators import OPSET
from seqport.export.tracing import IR_VERSION
from seqport.runtime.backends.sessions import onnxruntime, session_options

_ROWS, _WIDTH, _HIDDEN, _LAYERS, _VOCABULARY = 256, 512, 2048, 6, 32128


def t5_small_operations(source_tokens: int, decoded_tokens: int) -> int:
    """The multiplications and additions of its linear layers."""
    square, feed_forward = _WIDTH * _WIDTH, 2 * _WIDTH * _HIDDEN
    # Six squares on each side: the encoder also makes the cross-attention keys and values.
    stack = _LAYERS * (6 * square + feed_forward)
    return 2 * (source_tokens * stack + decoded_tokens * (stack + _WIDTH * _VOCABULARY))


def operations_a_second(precision: str) -> float:
    """ONNX Runtime's best on one core, with a matrix that stays in the cache."""
    quantized = precision == "int8"
    rows = np.ones((_ROWS, _WIDTH), np.uint8 if quantized else np.float32)
    weight = np.ones((_WIDTH, _WIDTH), np.int8 if quantized else np.float32)
    x = ir.val("x", ir.DataType.from_numpy(rows.dtype), rows.shape)
    graph = ir.Graph([x], [], nodes=[], opset_imports={"": OPSET}, name="product")
    op = Builder(graph, "graph")
    graph.outputs.append((op.MatMulInteger if quantized else op.MatMul)(x, weight))
    model = ir.Model(graph, ir_version=IR_VERSION)
    tidy(model)
    serialized = ir.to_proto(model).SerializeToString()
    session = onnxruntime().InferenceSession(
        serialized, session_options(), ["CPUExecutionProvider"]
    )
    seconds = min(timeit.repeat(lambda: session.run(None, {"x": rows}), number=20, repeat=30)) / 20
    return 2 * _ROWS * _WIDTH * _WIDTH / seconds
