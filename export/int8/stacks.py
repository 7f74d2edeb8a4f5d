"""The encoder and one decoder step. They follow `Transformer.encode` and `Decoder.step`."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from seqport.export import signatures
from seqport.export.builder import Builder
from seqport.export.int8.calibration import Statistics
from seqport.export.int8.functions import KEY_ZERO, VALUE_ZERO
from seqport.export.int8.generator import Generator
from seqport.export.int8.positions import Rotation, masking, relative_bias, rotation
from seqport.export.int8.scales import Scales, static_scales
from seqport.export.int8.sublayers import Sublayers
from seqport.export.operators import OPSET
from seqport.export.position_bias import masked_position_bias
from seqport.export.tracing import IR_VERSION
from seqport.model.transformer import Transformer

Value = ir.Value


def encoder_graph(twin: Transformer, statistics: Statistics, generator: Generator) -> ir.Model:
    config, graph = twin.config, _graph("encoder", signatures.ENCODER_INPUTS)
    encoder: Any = twin.encoder
    ids, mask = graph.inputs
    build, op = Sublayers(graph, twin, statistics, mask), Builder(graph, "encoder")
    length = op.Shape(ids, start=1)
    positions = op.Range(0, op.Squeeze(length), 1)
    x = _embed(build, encoder, ids, positions, generator)
    padding = masking(op, op.Unsqueeze(mask, [1, 2]))
    if encoder.relative is None:
        biases = [_for_each_query(op, padding, length)]
    else:
        tables = encoder.relative if encoder.config.relative_per_layer else [encoder.relative]
        biases = [op.Add(relative_bias(build.op(t), t, positions), padding) for t in tables]
    row = op.Unsqueeze(positions, [0])
    turn = rotation(op, encoder.rotary, row) if encoder.rotary else None
    for number, layer in enumerate(encoder.layers):
        [x] = build.self_attention(layer.mha, x, biases[number % len(biases)], turn)
        x = build.feed_forward(layer.ffn, x)
    x = build.norm(encoder.norm, x)
    memory, notes = [], dict[str, str]()
    decoder: Any = twin.decoder
    turn = rotation(op, decoder.rotary, row) if decoder.rotary and config.rotary_cross else None
    for number, layer in enumerate(decoder.layers):
        memory += build.memory(layer.cross_mha, x, turn)
        notes |= _memory_notes(number, static_scales(layer.cross_mha, statistics))
    return _model(graph, memory, signatures.state(config, "memory", in_bytes=True), notes)


def decoder_graph(
    twin: Transformer, statistics: Statistics, generator: Generator, most_steps: int
) -> ir.Model:
    config = twin.config
    decoder: Any = twin.decoder
    memory, cache, next_cache = (
        signatures.state(config, name, in_bytes=True) for name in ("memory", "cache", "next_cache")
    )
    graph = _graph("decoder", signatures.STEP_INPUTS | memory | cache)
    tokens, positions, slots, source_mask, target_mask, *state = graph.inputs
    build, op = Sublayers(graph, twin, statistics), Builder(graph, "decoder")
    positions = op.Unsqueeze(positions, [1])
    x = _embed(build, decoder, tokens, positions, generator)
    padding = masking(op, op.Unsqueeze(source_mask, [1, 2]))
    source_bias = _for_each_query(op, padding, op.Shape(tokens, start=1))
    if decoder.relative is None:
        biases = [masking(op, op.Unsqueeze(target_mask, [1]))]
    else:
        tables = decoder.relative if config.relative_per_layer else [decoder.relative]
        biases = [masked_position_bias(build.op(t), t, target_mask, most_steps) for t in tables]
    turn: Rotation | None = rotation(op, decoder.rotary, positions) if decoder.rotary else None
    written = []
    for number, layer in enumerate(decoder.layers):
        source, past = (state[at + 2 * number :][:2] for at in (0, len(memory)))
        bias = biases[number % len(biases)]
        x, *present = build.self_attention(layer.self_mha, x, bias, turn, past, slots)
        x = build.cross_attention(
            layer.cross_mha, x, source, source_bias, turn if config.rotary_cross else None
        )
        x = build.feed_forward(layer.ffn, x)
        written += present
    if config.prediction_head:
        x = build.prediction_head(decoder.head, config.prediction_head, build.norm(decoder.norm, x))
    if not generator.has_norm:
        x = build.norm(decoder.last_norm, x)
    hidden: signatures.Signature = {"hidden": (np.float32, ("hypotheses", config.d_model))}
    return _model(graph, [op.Flatten(x, axis=2), *written], hidden | next_cache, {})


def _embed(
    build: Sublayers, stack: Any, ids: Value, positions: Value, generator: Generator
) -> Value:
    x = generator.look_up(build.op(stack.emb.lut), stack.emb.lut.weight, ids)
    if stack.emb.scale != 1:
        x = build.op(stack.emb).Mul(x, np.float32(stack.emb.scale))
    if stack.pos is not None:
        op = build.op(stack.pos)
        x = op.Add(x, op.Gather(stack.pos.pe[0], positions))
    return build.norm(stack.emb_norm, x)


def _for_each_query(op: Builder, bias: Value, queries: Value) -> Value:
    """[batch, 1, 1, keys] -> [batch, 1, queries, keys]; attention does not broadcast that axis."""
    expanded: Value = op.Expand(bias, op.Concat(queries, [1], axis=0))
    return expanded


def _memory_notes(layer: int, scales: Scales) -> dict[str, str]:
    """The gate reads these, to compare the memory with the eager model's."""
    return {
        f"seqport.memory_{part}_{layer}": json.dumps(
            {"zero": (int(zero) - center / own).tolist(), "steps": own.tolist()}
        )
        for part, zero, own, center in (
            ("keys", KEY_ZERO, scales.keys, scales.key_center),
            ("values", VALUE_ZERO, scales.values, 0),
        )
    }


def _graph(name: str, inputs: signatures.Signature) -> ir.Graph:
    values = _declared([ir.Value() for _ in inputs], inputs)
    return ir.Graph(values, [], nodes=[], opset_imports={"": OPSET}, name=name)


def _model(
    graph: ir.Graph, outputs: list[Value], signature: signatures.Signature, notes: dict[str, str]
) -> ir.Model:
    graph.outputs.extend(_declared(outputs, signature))
    return ir.Model(graph, ir_version=IR_VERSION, metadata_props=notes)


def _declared(values: Sequence[Value], signature: signatures.Signature) -> Sequence[Value]:
    for value, (name, (dtype, axes)) in zip(values, signature.items(), strict=True):
        value.name, value.shape = name, ir.Shape(axes)
        value.dtype = ir.DataType.from_numpy(np.dtype(dtype))
    return values
