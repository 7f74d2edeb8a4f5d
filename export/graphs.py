"""The export from end to end: trace, rewrite for a precision, and write."""

from pathlib import Path

import onnx_ir as ir

from seqport.export import int8, storage
from seqport.export.builder import tidy
from seqport.export.operators import traceable
from seqport.export.ranking import add_ranking
from seqport.export.rearrange import rearranging_graph
from seqport.export.tracing import trace_decoder, trace_encoder
from seqport.manifest import DECODER, ENCODER, REARRANGE, Manifest
from seqport.model.transformer import Transformer


def write_graphs(model: Transformer, manifest: Manifest, folder: Path) -> None:
    limits = manifest.limits
    twin = traceable(model, max(limits.source_tokens, limits.new_tokens))
    models = {ENCODER: trace_encoder(twin), DECODER: trace_decoder(twin)}
    add_ranking(models[DECODER].graph)
    for each in models.values():
        if manifest.precision == "int8":
            int8.quantize(each.graph)
        tidy(each)
    state = models[ENCODER].graph.outputs[0].dtype or ir.DataType.FLOAT
    storage.save(models | {REARRANGE: rearranging_graph(state)}, folder)
