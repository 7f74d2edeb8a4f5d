"""int8: graphs of fused operators, built from the model's modules.

A layer is a handful of these operators, and writing them down takes a fraction of the time that
tracing them does. Each scale is fixed at export or belongs to one row. One that was taken from a
whole batch would let a sentence's neighbours change its translation.
"""

from collections.abc import Sequence

import onnx_ir as ir
import torch

from seqport.arrays import Ids
from seqport.bundle.manifest import DECODER, ENCODER
from seqport.export.int8.calibration import calibrate
from seqport.export.int8.generator import Generator
from seqport.export.int8.stacks import decoder_graph, encoder_graph
from seqport.model.onednn import linear_on_onednn
from seqport.model.transformer import Transformer


@torch.no_grad()
def int8_graphs(
    twin: Transformer, pairs: Sequence[tuple[Ids, Ids]], positions: int
) -> tuple[dict[str, ir.Model], Generator]:
    """The decoder ends with the generator's input, and takes up to `positions` steps."""
    with linear_on_onednn():
        statistics = calibrate(twin, pairs)
    generator = Generator(twin, statistics)
    return {
        ENCODER: encoder_graph(twin, statistics, generator),
        DECODER: decoder_graph(twin, statistics, generator, positions),
    }, generator
