"""The export from end to end: trace, rewrite for a precision, and write."""

from collections.abc import Sequence
from pathlib import Path

from seqport.arrays import Floats, Ids
from seqport.bundle.manifest import ALIGNER, DECODER, ENCODER, REARRANGE, SATURATION, Manifest
from seqport.export import fp16, int8, storage
from seqport.export.aligner import aligner_graph
from seqport.export.auxiliary import rearranging_graph, saturation_graph
from seqport.export.builder import tidy
from seqport.export.merging import merge_products
from seqport.export.operators import traceable
from seqport.export.ranking import add_ranking
from seqport.export.samples import Samples
from seqport.export.tracing import trace_decoder, trace_encoder
from seqport.model.transformer import Transformer


def write_graphs(
    model: Transformer,
    manifest: Manifest,
    folder: Path,
    pairs: Sequence[tuple[Ids, Ids]],
    alignment_heads: Floats,
) -> None:
    """`pairs` are sources with decoder inputs, which show what a narrow precision would harm."""
    limits = manifest.limits
    twin = traceable(model, max(limits.source_tokens, limits.new_tokens))
    models = {ENCODER: trace_encoder(twin), DECODER: trace_decoder(twin)}
    decoder, precision = models[DECODER].graph, manifest.precision
    if precision == "fp16":
        merge_products(models[DECODER])
        fp16.halve(models, Samples(pairs, manifest.special_ids.pad, folder))
    if manifest.int8_form:
        int8.quantize(models[ENCODER], models[DECODER], twin, pairs, manifest.int8_form)
        models[SATURATION] = saturation_graph()
    else:
        models[REARRANGE] = rearranging_graph(fp16.HALF if precision == "fp16" else fp16.SINGLE)
    tidy(models[DECODER])
    models[ALIGNER] = aligner_graph(models[DECODER], model.config, alignment_heads)
    add_ranking(decoder, model.config.target_vocab, by_blocks=precision == "int8")
    for each in models.values():
        tidy(each)
    storage.save(models, folder)
