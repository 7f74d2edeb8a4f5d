"""Rewrite: weights, activations, the memory and the cache in 8 bits.

Each step size is fixed at export or belongs to one row. One that was taken from a whole batch
would let a sentence's neighbours change its translation.
"""

from collections.abc import Sequence

import onnx_ir as ir

from seqport.arrays import Ids
from seqport.bundle.manifest import Int8Form
from seqport.export.builder import first_input, scope_of
from seqport.export.int8.attention import fuse_float_attention, quantize_attention
from seqport.export.int8.calibration import calibrate
from seqport.export.int8.products import products_of, quantize_products
from seqport.export.int8.rounding import Rounding
from seqport.export.merging import merge_products
from seqport.model.transformer import Transformer

# All but the quick form attend in fp32 and have no fixed steps, so they stay closer to eager.
_ROUNDINGS: dict[Int8Form, tuple[Rounding, Rounding]] = {  # the encoder's and the decoder's
    "quick": ("fixed", "fixed"),
    "careful": ("rows", "rows"),
    "low-latency": ("rows", "blocks"),
}


def quantize(
    encoder: ir.Model,
    decoder: ir.Model,
    traced: Transformer,
    pairs: Sequence[tuple[Ids, Ids]],
    form: Int8Form,
    row_error: float,
) -> None:
    statistics, graphs = calibrate(traced, pairs), (encoder.graph, decoder.graph)
    if form == "quick":
        quantize_attention(encoder, decoder, statistics, traced.config)
    inputs = {first_input(node): statistics[scope_of(node)] for node in products_of(*graphs)}
    for model in encoder, decoder:
        merge_products(model)
    quantize_products(dict(zip(graphs, _ROUNDINGS[form], strict=True)), inputs, row_error)
    if form != "low-latency":
        for graph in graphs:
            fuse_float_attention(graph)
