"""Joining the encoder, the decoder and the search in one graph, over the same weights.

An inner loop takes steps until a quarter of the rows have ended. The outer one then drops those.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import OnnxFunction

from seqport.bundle.manifest import Manifest
from seqport.export import ranking
from seqport.export.builder import Builder, InnerBuilder, beside, replace, tidy
from seqport.export.functions import define_functions
from seqport.export.generate import script
from seqport.export.generate.step import Search, State, Value, call
from seqport.export.int8.functions import KEY_ZERO, VALUE_ZERO, by_head
from seqport.export.operators import OPSET
from seqport.export.tracing import IR_VERSION
from seqport.options import MAX_BEAMS

FLOAT, INT64, BOOL = ir.DataType.FLOAT, ir.DataType.INT64, ir.DataType.BOOL
Kind = tuple[Any, int]  # a tensor's type and rank
_STATE_TYPES = (INT64, 3), (FLOAT, 2), (BOOL, 3), (INT64, 2), (INT64, 2), (FLOAT, 2)
# The names in a manifest's `requires` that the graph honours.
_IMPLEMENTED = {
    *("beams", "max_new_tokens", "min_new_tokens", "length_penalty", "early_stopping"),
    *("repetition_penalty", "no_repeat_ngram_size", "forced_first_id", "forced_last_id"),
    *("suppressed_ids", "suppressed_first_ids", "bad_words", "renormalize"),
    "encoder_no_repeat_ngram_size",
}


def unsupported_default(manifest: Manifest, by_row: bool = False) -> str | None:
    """Name what keeps a bundle from having this graph, if anything does."""
    for name in manifest.requires:
        if name not in _IMPLEMENTED:
            return name
    table = manifest.language_table
    if table.target and not table.tag_marks and not manifest.target_lang and not by_row:
        return "a target language that each call chooses"
    return None


def generate_graph(
    encoder: ir.Model, decoder: ir.Model, manifest: Manifest, by_row: bool = False
) -> ir.Model:
    """With `by_row`, no input is optional, and each row has its own start and forced first ids."""
    special, options = manifest.special_ids, manifest.search
    if manifest.languages:
        special, options = special.tagged(options, manifest.languages, None, manifest.target_lang)
    ids, mask = (ir.val(each.name, each.dtype, each.shape) for each in encoder.graph.inputs)
    main = ir.Graph([ids, mask], [], nodes=[], opset_imports={"": OPSET}, name="generate")
    op = Builder(main, "search")
    beams = _count(main, "beams", MAX_BEAMS, None if by_row else options.beams)
    most_tokens = manifest.limits.new_tokens
    limit = _count(main, "max_new_tokens", most_tokens, None if by_row else options.max_new_tokens)
    start_ids = _id_by_row(op, "start_ids") if by_row else None
    is_forced = options.forced_first_id is not None
    forced_ids = _id_by_row(op, "forced_first_ids") if by_row and is_forced else None
    search = Search(options, special, manifest.target_vocabulary.size, beams, limit)
    bans_source = options.encoder_no_repeat_ngram_size > 0
    unpadded = op.Unsqueeze(op.Where(mask, ids, -1), [1]) if bans_source else None
    memory = _splice(encoder, main, main, {"source_ids": ids, "source_mask": mask})
    if is_int8 := manifest.precision == "int8":
        mask, memory = (
            _in_blocks(op, mask, -1),
            {n: _in_blocks(op, v, -2) for n, v in memory.items()},
        )
    names, kinds = list(memory), [(v.dtype, len(v.shape or ())) for v in memory.values()]
    caches = [name.replace("memory", "cache") for name in names]
    step_graph, count = _with_growing_cache(decoder, is_int8), len(_STATE_TYPES) + len(names)

    def steps(
        op: Builder,
        carried: Sequence[Value],
        source: dict[str, Value],
        source_ids: Value | None,
        forced: Value | int | None,
    ) -> list[Value]:
        """Return whether to go on, and then all that is carried. The last says which rows do."""
        state, outputs = State(*carried[:6]), dict[str, Value]()

        def decode(inputs: dict[str, Value]) -> list[Value]:
            inputs |= source | dict(zip(caches, carried[6:count], strict=True))
            outputs.update(_splice(step_graph, op.graph, main, inputs))
            return [outputs[name] for name in ranking.OUTPUTS]

        state, going, most = search.step(op, state, source_ids, decode, forced)
        return [most, *state, *(outputs[f"next_{name}"] for name in caches), going]

    def rounds(op: Builder, carried: Sequence[Value]) -> list[Value]:
        results, (rows, source_mask, *rest) = carried[:3], carried[3:]
        source = {"source_mask": source_mask} | dict(zip(names, rest[count:], strict=True))
        start = [*rest[:count], op.Cast(rows, to=BOOL)]
        forced = op.Gather(forced_ids, rows) if forced_ids else options.forced_first_id
        source_ids = op.Gather(unpadded, rows) if unpadded else None
        *stepped, going = _loop(
            op,
            start,
            [*_STATE_TYPES, *kinds, (BOOL, 1)],
            lambda o, c: steps(o, c, source, source_ids, forced),
        )
        state, places = State(*stepped[:6]), op.Unsqueeze(rows, [1])
        found = state.best, state.length, op.Gather(state.finished, 0, axis=1)
        results = [op.ScatterND(old, places, new) for old, new in zip(results, found, strict=True)]
        kept = [op.Compress(x, going, axis=0) for x in (rows, source_mask, *stepped, *rest[count:])]
        return [op.Greater(op.Size(kept[0]), 0), *results, *kept]

    state = State(*call(op, script.begin, ids, beams, limit, special.start))
    if start_ids:
        state = state._replace(history=op.Expand(start_ids, op.Shape(state.history)))
    results = state.best, state.length, op.Gather(state.finished, 0, axis=1)
    rows = op.Range(0, op.Squeeze(op.Shape(ids, end=1)), 1)
    empty = [op.Slice(each, [0], [0], [-2]) for each in memory.values()]
    types = [
        (INT64, 2),
        (INT64, 2),
        (FLOAT, 1),
        (INT64, 1),
        (BOOL, 2),
        *_STATE_TYPES,
        *kinds,
        *kinds,
    ]
    best, length, scores, *_ = _loop(
        op, [*results, rows, mask, *state, *empty, *memory.values()], types, rounds
    )
    tokens, lengths = call(op, script.trimmed, best, length, special.pad or 0)
    for value, name, dtype, shape in (
        (tokens, "token_ids", INT64, ["batch", "length"]),
        (lengths, "lengths", INT64, ["batch"]),
        (scores, "scores", FLOAT, ["batch"]),
    ):
        value.name, value.dtype, value.shape = name, dtype, ir.Shape(shape)
        main.outputs.append(value)
    main.opset_imports.update({**encoder.opset_imports, **decoder.opset_imports})
    return _finished(main)


def _id_by_row(op: Builder, name: str) -> Value:
    """Add an input of the shape [batch], and return it as [batch, 1, 1]."""
    value = ir.val(name, INT64, ["batch"])
    op.graph.inputs.append(value)
    return op.Unsqueeze(value, [1, 2])


def _count(graph: ir.Graph, name: str, most: int, default: int | None) -> Value:
    """A graph cannot raise. So a value out of range fails a lookup, whose name says why."""
    value = ir.val(name, INT64, [1])
    graph.inputs.append(value)
    if default is not None:
        value.const_value = ir.Tensor(np.array([default]), name=name)
        graph.register_initializer(value)
    op = Builder(graph, f"{name} must be from 1 to {most}")
    return op.Gather(op.Range(0, most + 1, 1), op.Where(op.Less(value, 1), most + 1, value))


def _loop(
    op: Builder,
    start: Sequence[Value],
    types: Sequence[Kind],
    body: Callable[[Builder, Sequence[Value]], list[Value]],
) -> Sequence[Value]:
    name = f"{op.graph.name}.loop"
    kinds = (INT64, 0), (BOOL, 0), *types
    inputs = [ir.val(f"{name}.{n}", dtype, [None] * rank) for n, (dtype, rank) in enumerate(kinds)]
    graph = ir.Graph(inputs, [], nodes=[], name=name)
    graph.outputs.extend(body(InnerBuilder(graph, name), inputs[2:]))
    results = op.Loop(None, True, *start, body=graph, outputs=len(start))
    for value, like in zip((*graph.outputs, *results), (*inputs[1:], *inputs[2:]), strict=True):
        value.dtype, value.shape = like.dtype, like.shape
    return results


def _splice(
    model: ir.Model, graph: ir.Graph, main: ir.Graph, inputs: dict[str, Value]
) -> dict[str, Value]:
    """Copy a model's nodes into `graph`, and its weights into `main`, where a browser looks."""
    copy, prefix = model.graph.clone(), f"{graph.name}."
    outputs, weights, nodes = (
        {str(v.name): v for v in copy.outputs},
        list(copy.initializers.values()),
        list(copy),
    )
    for value in (each for each in copy.inputs if each.uses()):
        given = inputs[str(value.name)]
        if given not in main.inputs:
            given.type, given.shape = value.type, _unnamed(value.shape)
        value.replace_all_uses_with(given)
    copy.outputs.clear()
    copy.initializers.clear()
    copy.remove(nodes)
    for value in (*weights, *(value for node in nodes for value in node.outputs if value.name)):
        value.name, value.shape = f"{prefix}{value.name}", _unnamed(value.shape)
    for weight in weights:
        main.register_initializer(weight)
    graph.extend(nodes)
    return outputs


def _unnamed(shape: ir.Shape | None) -> ir.Shape | None:
    """The number of rows changes as they end, so it cannot keep its name."""
    return shape and ir.Shape([axis if isinstance(axis, int) else None for axis in shape])


def _with_growing_cache(decoder: ir.Model, in_blocks: bool) -> ir.Model:
    """A loop cannot write in place, so the cache is appended to, and has no spare slots."""
    model = decoder.clone()

    def read(op: Builder, cache: Value, axis: int = -2) -> Value:
        return _in_blocks(op, cache, axis) if in_blocks else cache

    [mask] = (value for value in model.graph.inputs if value.name == "target_mask")
    for node, place in list(mask.uses()):
        node.replace_input_with(place, read(Builder(model.graph, "graph"), mask, -1))
    for node in list(model.graph):
        op, inputs = beside(node), node.inputs
        if node.op_type == "TensorScatter":
            replace(node.outputs[0], cache := op.Concat(*inputs[:2], axis=1))
            for reader, place in list(cache.uses()):
                reader.replace_input_with(place, read(op, cache))
        elif node.op_type == "Int8Attention" and len(node.outputs) > 1:
            heads: Any = node.attributes.get_int("heads")
            caches = [
                op.Concat(old, by_head(op, new, zero, heads), axis=2)
                for old, new, zero in zip(
                    inputs[1:3], inputs[6:8], (KEY_ZERO, VALUE_ZERO), strict=True
                )
                if new
            ]
            operands = inputs[0], *(read(op, cache) for cache in caches), *inputs[3:6]
            attributes = {name: each.value for name, each in node.attributes.items()}
            mixed = op.Int8Attention(*operands, **attributes, domain=node.domain)
            for old, new in zip(node.outputs, (mixed, *caches), strict=True):
                replace(old, new)
    tidy(model)
    return model


def _in_blocks(op: Builder, x: Value, axis: int) -> Value:
    """Pad to a multiple of 4, as the drivers do. Sums then add up alike, and int8 rounds alike."""
    spare = op.Mod(op.Neg(op.Gather(op.Shape(x), [axis])), 4)
    padded = op.Pad(x, op.Concat([0], spare, axis=0), None, [axis])
    padded.type, padded.shape = x.type, _unnamed(x.shape)
    return padded


def _finished(graph: ir.Graph) -> ir.Model:
    pieces = (each for each in vars(script).values() if isinstance(each, OnnxFunction))
    protos = [each.to_function_proto() for each in pieces]
    for proto in protos:
        proto.ClearField("value_info")  # an annotation without a shape stands for a scalar
    functions = list(map(ir.serde.deserialize_function, protos))
    model = ir.Model(graph, ir_version=IR_VERSION, functions=functions)
    for step in (
        common.InlinePass(),
        common.RemoveUnusedNodesPass(),
        common.RemoveUnusedOpsetsPass(),
    ):
        step(model)
    made = (
        v for node in graph.all_nodes() for v in node.outputs if v.name and v not in graph.outputs
    )
    for number, value in enumerate(made):  # a name must be unique across the loops too
        value.name = f"v{number}"
    define_functions(model)
    return model
