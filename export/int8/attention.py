"""The decoder's attention in integers, on a memory and a cache of [batch, heads, length, size].

A step on a CPU waits for these to arrive from main memory, so they are narrow, and each head is
contiguous. Keys are unsigned and values signed, as the quick kernels want their two operands.
"""

import json
from collections.abc import Mapping

import numpy as np
import onnx_ir as ir

from seqport.arrays import Floats
from seqport.export.builder import KERNEL_DOMAIN, Builder, array_of, beside, replace, scope_of
from seqport.export.int8.calibration import MARGIN, LayerStatistics, lifted
from seqport.export.int8.functions import KEY_ZERO, SHARES, VALUE_ZERO, by_head
from seqport.export.int8.products import products_of
from seqport.export.merging import bias_after
from seqport.model.config import Config
from seqport.model.positions import rotary_pairs

_STATE = "memory_", "cache_", "next_cache_"
_QUERY_LEVELS = 64  # without VNNI, two products of a key and a query must add up within 16 bits


def quantize_attention(
    encoder: ir.Model, decoder: ir.Model, statistics: Mapping[str, LayerStatistics], config: Config
) -> None:
    heads = config.heads // config.groups
    products = {scope_of(node): node for node in products_of(encoder.graph, decoder.graph)}
    for node in [node for node in decoder.graph if node.op_type == "Attention"]:
        names = [f"{scope_of(node).removesuffix('attention')}W_{part}" for part in "QKV"]
        # The queries of a group meet the same keys, so they share their steps.
        peaks = [statistics[name].output_peaks.reshape(-1, config.d_cache).max(0) for name in names]
        if config.positions == "rotary":
            peaks[:2] = (_after_rotation(each, config) for each in peaks[:2])
        query, key, value = _steps(*map(lifted, peaks))
        for name, step in zip(names, (np.tile(query, config.groups), key, value), strict=True):
            _divide_output(products[name], step)
        _fuse(node, heads, (query * key).mean(), value)
        for state, step in zip(node.inputs[1:3], (key, value), strict=True):
            if state is not None and state.is_graph_input():  # for a comparison with eager
                grid = {"zero": int(_zero_of(state)), "steps": step.tolist()}
                encoder.metadata_props[f"seqport.{state.name}"] = json.dumps(grid)
    _store_by_head(encoder.graph, decoder.graph, heads)


def _after_rotation(peaks: Floats, config: Config) -> Floats:
    """Give both channels of a pair one step, which a rotation then leaves as it is."""
    heads = peaks.reshape(-1, config.d_head).copy()
    first, second = rotary_pairs(config.rotary_pairing, config.d_rotary).numpy()
    heads[:, first] = heads[:, second] = np.hypot(heads[:, first], heads[:, second])
    return heads.ravel()


def _steps(queries: Floats, keys: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """Each channel's steps for these peaks. A query's times a key's is the same in all."""
    level = np.float32(MARGIN / 127)
    queries, keys = queries / np.float32(_QUERY_LEVELS), keys * level
    slack = np.sqrt((queries * keys).max() / (queries * keys))
    return queries * slack, keys * slack, values * level


def _divide_output(product: ir.Node, steps: Floats) -> None:
    for node in filter(None, (product, bias_after(product))):
        node.replace_input_with(1, beside(node).constant(array_of(node.inputs[1]) / steps))


def fuse_float_attention(graph: ir.Graph) -> None:
    for node in [node for node in graph if node.op_type == "Attention"]:
        heads = node.attributes.get_int("q_num_heads")
        fused = beside(node).FloatAttention(*node.inputs[:4], heads=heads, domain=KERNEL_DOMAIN)
        replace(node.outputs[0], fused)


def _fuse(node: ir.Node, heads: int, score_step: float, value_steps: Floats) -> None:
    """Self-attention takes in the two writes to its cache."""
    queries, keys, values, bias = node.inputs[:4]
    writes = [write for each in (keys, values) if each and (write := each.producer())]
    operands = [queries, keys, values, bias, score_step, value_steps / SHARES]
    if writes:
        (operands[1], new_keys, slots), (operands[2], new_values, _) = (w.inputs for w in writes)
        operands += [new_keys, new_values, slots]
    fused = beside(node).Int8Attention(
        *operands, heads=heads, domain=KERNEL_DOMAIN, outputs=1 + len(writes)
    )
    for old, new in zip((node, *writes), fused if writes else [fused], strict=True):
        replace(old.outputs[0], new)


def _store_by_head(encoder: ir.Graph, decoder: ir.Graph, heads: int) -> None:
    for place, memory in enumerate(list(encoder.outputs)):
        new = by_head(Builder(encoder, "graph"), memory, _zero_of(memory), heads)
        encoder.outputs[place] = new
        new.name, new.shape, memory.name = memory.name, memory.shape, f"{memory.name}.float"
    for state in (*encoder.outputs, *decoder.inputs, *decoder.outputs):
        if str(state.name).startswith(_STATE) and state.shape is not None:
            batch, length, width = state.shape
            assert isinstance(width, int)
            state.shape = ir.Shape([batch, heads, length, width // heads])
            state.dtype = ir.DataType.from_numpy(_zero_of(state).dtype)


def _zero_of(state: ir.Value) -> np.uint8 | np.int8:
    return KEY_ZERO if "_keys_" in str(state.name) else VALUE_ZERO
