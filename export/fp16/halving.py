"""Rewrite: half precision, except for operators that touch a value too large for it.

Norms and attention accumulate in fp32 inside their kernels, and the logits leave as fp32.
"""

from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from seqport.errors import CheckFailed
from seqport.export.builder import Builder, beside, scope_of
from seqport.export.samples import Samples
from seqport.runtime.diagnostics import Tensors

HALF, SINGLE = ir.DataType.FLOAT16, ir.DataType.FLOAT
_LARGEST = float(np.finfo(np.float16).max)
SAFE_PEAK = _LARGEST / 8  # other text will go further than the samples did
_MASKED = -1e29  # scores below this are a mask's, and may be clipped
_ON_THE_CACHE = "Attention", "TensorScatter"


def halve(models: Mapping[str, ir.Model], samples: Samples) -> None:
    peaks: dict[str, dict[str, float]] = {name: {} for name in models}
    for name, model in models.items():
        weights = model.graph.initializers.items()
        _record(peaks[name], {k: v.const_value.numpy() for k, v in weights if v.const_value})
    for name, tensors in samples.activations(models):
        _record(peaks[name], tensors)
    for name, model in models.items():
        _halve(model.graph, peaks[name])


def _record(peaks: dict[str, float], tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype == np.float32:
            peak = float(np.abs(tensor).max(initial=0, where=tensor > _MASKED))
            peaks[name] = max(peak, peaks.get(name, 0))


def _halve(graph: ir.Graph, peaks: Mapping[str, float]) -> None:
    def is_large(value: ir.Value | None) -> bool:
        return value is not None and peaks.get(str(value.name), 0) > SAFE_PEAK

    # A norm that hands out its deviation goes on in further operators, with a tiny epsilon.
    open_norms = {
        scope_of(node)
        for node in graph
        if node.op_type == "LayerNormalization" and any(v.uses() for v in node.outputs[1:])
    }
    for value in filter(_is_float, graph.inputs):
        value.dtype = HALF
    for node in list(graph):
        large = any(map(is_large, (*node.inputs, *node.outputs)))
        stored = [v for v in node.outputs if str(v.name).startswith("memory_")]
        if (large and node.op_type in _ON_THE_CACHE) or any(map(is_large, stored)):
            raise CheckFailed(f"{scope_of(node)} would overflow fp16's cache; export as fp32")
        _run_in(node, SINGLE if large or scope_of(node) in open_norms else HALF)
    for value in list(graph.outputs):
        wanted = SINGLE if value.name == "logits" else HALF
        if value.dtype != wanted:
            _cast_output(graph, value, wanted)


def _run_in(node: ir.Node, dtype: ir.DataType) -> None:
    for index, value in enumerate(node.inputs):
        if value is not None and _is_float(value) and value.dtype != dtype:
            node.replace_input_with(index, _converted(beside(node), value, dtype))
    for value in filter(_is_float, node.outputs):
        value.dtype = dtype


def _converted(op: Builder, value: ir.Value, dtype: ir.DataType) -> ir.Value:
    if value.const_value is None:
        return op.Cast(value, to=dtype)
    array = value.const_value.numpy().clip(-_LARGEST, _LARGEST).astype(np.float16)
    return op.constant(array, str(value.name).rpartition(".")[2])


def _cast_output(graph: ir.Graph, value: ir.Value, dtype: ir.DataType) -> None:
    cast = Builder(graph, "graph").Cast(value, to=dtype)
    graph.outputs[graph.outputs.index(value)] = cast
    cast.name, value.name = value.name, f"{value.name}.uncast"
    cast.dtype, cast.shape = dtype, value.shape


def _is_float(value: ir.Value) -> bool:
    return value.dtype in (HALF, SINGLE)
