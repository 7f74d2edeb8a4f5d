"""int8: a model's modules are replaced by quantized ones, which trace to the fused operators.

Each scale is fixed at export or belongs to one row. One that was taken from a whole batch would
let a sentence's neighbours change its translation.
"""

import json
from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import nn

from seqport.arrays import Ids
from seqport.bundle.manifest import DECODER, ENCODER
from seqport.export.int8.calibration import calibrate
from seqport.export.int8.functions import KEY_ZERO, VALUE_ZERO
from seqport.export.int8.sublayers import (
    CachedSelfAttention,
    CrossAttention,
    FeedForward,
    SelfAttention,
)
from seqport.export.int8.vocabulary import Generator, QuantizedEmbedding, TiedEmbedding
from seqport.export.tracing import trace_decoder, trace_encoder
from seqport.model.transformer import Transformer

_MASK_OPERAND = 7  # of Linear


@torch.no_grad()
def trace_in_int8(
    twin: Transformer, pairs: Sequence[tuple[Ids, Ids]]
) -> tuple[dict[str, ir.Model], Generator]:
    """Quantize `twin` in place, and trace it. The decoder ends with the generator's input."""
    config, statistics = twin.config, calibrate(twin, pairs)
    generator = Generator(twin, statistics)
    for stack, kinds in (
        (twin.encoder, {"mha": SelfAttention}),
        (twin.decoder, {"self_mha": CachedSelfAttention, "cross_mha": CrossAttention}),
    ):
        table = stack.emb.lut.weight
        lut = TiedEmbedding(generator) if generator.holds(table) else QuantizedEmbedding(table)
        stack.emb.add_module("lut", lut)
        for layer in stack.layers:
            for name, kind in (*kinds.items(), ("ffn", FeedForward)):
                layer.add_module(name, kind(layer.get_submodule(name), config, statistics))
    twin.add_module("generator", nn.Identity())
    encoder, decoder = trace_encoder(twin, in_bytes=True), trace_decoder(twin, in_bytes=True)
    _skip_padding(encoder.graph)
    _record_memory_scales(encoder, twin)
    return {ENCODER: encoder, DECODER: decoder}, generator


def _skip_padding(encoder: ir.Graph) -> None:
    _, source_mask = encoder.inputs
    for node in encoder:
        if node.op_type == "Linear":
            node.resize_inputs(_MASK_OPERAND + 1)
            node.replace_input_with(_MASK_OPERAND, source_mask)


def _record_memory_scales(encoder: ir.Model, twin: Transformer) -> None:
    """The gate reads these, to compare the memory with the eager model's."""
    sublayers = (each for each in twin.modules() if isinstance(each, CrossAttention))
    for number, sublayer in enumerate(sublayers):
        own = sublayer.scales
        for part, zero, scales, center in (
            ("keys", KEY_ZERO, own.keys, own.key_center),
            ("values", VALUE_ZERO, own.values, own.value_center),
        ):
            record = {"zero": (int(zero) - center / scales).tolist(), "steps": scales.tolist()}
            encoder.metadata_props[f"seqport.memory_{part}_{number}"] = json.dumps(record)
