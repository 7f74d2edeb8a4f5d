"""The export from end to end: trace, rewrite for a precision, and write."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from seqport.export import fp16, int8, storage
from seqport.export.builder import tidy
from seqport.export.merging import merge_products
from seqport.export.operators import traceable
from seqport.export.ranges import measure_peaks
from seqport.export.ranking import add_ranking
from seqport.export.rearrange import rearranging_graph
from seqport.export.tracing import trace_decoder, trace_encoder
from seqport.manifest import DECODER, ENCODER, REARRANGE, Manifest
from seqport.model.transformer import Transformer
from seqport.padding import Ids


def write_graphs(
    model: Transformer, manifest: Manifest, folder: Path, samples: Sequence[tuple[Ids, Ids]]
) -> None:
    """`samples` are sources with decoder inputs, on which fp16 measures its ranges."""
    limits = manifest.limits
    twin = traceable(model, max(limits.source_tokens, limits.new_tokens))
    models = {ENCODER: trace_encoder(twin), DECODER: trace_decoder(twin)}
    if manifest.precision == "fp16":
        merge_products(models[DECODER])
        peaks = measure_peaks(models, samples, manifest.special_ids.pad, folder)
        for name, each in models.items():
            fp16.halve(each.graph, peaks[name])
    elif manifest.precision == "int8":
        for each in models.values():
            int8.quantize(each.graph)
    add_ranking(models[DECODER].graph)
    for each in models.values():
        tidy(each)
    state = ir.DataType.FLOAT16 if manifest.precision == "fp16" else ir.DataType.FLOAT
    storage.save(models | {REARRANGE: rearranging_graph(state)}, folder)
