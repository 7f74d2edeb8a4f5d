"""Tracing the encoder and one decoder step, with named dynamic axes."""

import contextlib
import logging
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir
import onnxscript.optimizer
import torch
from onnx_ir.passes import common
from torch import Tensor, nn

from seqport.export.layouts import fold_weight_layouts
from seqport.export.operators import OPSET, TRANSLATIONS
from seqport.export.signatures import ENCODER_INPUTS, STEP_INPUTS, Axes, Signature, state
from seqport.model.layers import KeyValue
from seqport.model.transformer import Transformer

IR_VERSION = 10  # runtimes before 1.32 refuse a later one
# Distinct and above 1, or the tracer takes two axes for one, or an axis for a constant.
_EXAMPLE_SIZES = {"batch": 2, "beams": 3, "source": 5, "slots": 21}


class _Encoder(nn.Module):
    def __init__(self, model: Transformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        return [tensor for pair in self.model.encode(*inputs) for tensor in pair]


class _Step(_Encoder):
    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        pairs = [KeyValue(*inputs[i : i + 2]) for i in range(5, len(inputs), 2)]
        memory, cache = pairs[: len(pairs) // 2], pairs[len(pairs) // 2 :]
        tokens, positions, slots, source_mask, target_mask = inputs[:5]
        hidden, cache = self.model.decoder.step(
            tokens, positions, slots, source_mask, target_mask, memory, cache
        )
        # Two axes make it a Gemm, which can read a tied embedding table as it lies.
        return [self.model.generator(hidden.flatten(0, 1)), *(t for pair in cache for t in pair)]


def trace_encoder(model: Transformer) -> ir.Model:
    return _trace(_Encoder(model), ENCODER_INPUTS, state(model.config, "memory"))


def trace_decoder(model: Transformer) -> ir.Model:
    config = model.config
    inputs = STEP_INPUTS | state(config, "memory") | state(config, "cache")
    logits: Signature = {"logits": (np.float32, ("hypotheses", config.target_vocab))}
    traced = _trace(_Step(model), inputs, logits | state(config, "next_cache"))
    [generator] = [node for node in traced.graph if node.op_type == "Gemm"]
    generator.name = "generator.linear/Gemm"  # the optimizer renames it if its bias is all zero
    return traced


def _trace(module: nn.Module, inputs: Signature, outputs: Signature) -> ir.Model:
    examples = [
        torch.tensor(np.ones([_EXAMPLE_SIZES[a] if isinstance(a, str) else a for a in axes], dtype))
        for dtype, axes in inputs.values()
    ]
    dynamic = [
        {i: torch.export.Dim.DYNAMIC for i, axis in enumerate(axes) if isinstance(axis, str)}
        for _, axes in inputs.values()
    ]
    with _quiet():
        program = torch.onnx.export(
            module.eval(),
            (examples,),
            dynamo=True,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(dynamic,),
            custom_translation_table=TRANSLATIONS,
            optimize=False,
            verbose=False,
        )
        assert program is not None
        model = program.model
        common.InlinePass()(model)
        _name_by_module(model.graph)
        fold_weight_layouts(model.graph)
        onnxscript.optimizer.optimize(model)
    assert model.opset_imports[""] == OPSET, "a failed version conversion only logs"
    _name_axes(model.graph, [axes for _, axes in (*inputs.values(), *outputs.values())])
    model.ir_version = IR_VERSION
    return model


def _name_by_module(graph: ir.Graph) -> None:
    """Call a node `decoder.layers.0.ffn.w1/MatMul`, for profiles and for locating a fault."""
    seen: Counter[str] = Counter()
    for node in graph:
        scopes = node.metadata_props.get("pkg.torch.onnx.name_scopes", "").split("'")[1::2]
        modules = [scope.removeprefix("model.") for scope in scopes if scope.startswith("model.")]
        name = f"{modules[-1] if modules else 'graph'}/{node.op_type}"
        node.name = f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1
        for index, value in enumerate(node.outputs):
            if value.name and not value.is_graph_output():
                value.name = f"{node.name}:{index}"
    for value in list(graph.initializers.values()):
        value.name = str(value.name).removeprefix("model.")


def _name_axes(graph: ir.Graph, shapes: Sequence[Axes]) -> None:
    for value in (value for node in graph for value in node.outputs):
        if value.shape is not None:  # the tracer's own symbols would contradict our names
            value.shape = ir.Shape(
                [axis if isinstance(axis, int) else None for axis in value.shape]
            )
    for value, axes in zip((*graph.inputs, *graph.outputs), shapes, strict=True):
        value.shape = ir.Shape(axes)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter remarks on much that is no concern of a user's, such as absent torchvision."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
