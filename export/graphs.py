"""The export from end to end: make a precision's graphs, derive the others, and write."""

from collections.abc import Callable, Sequence
from pathlib import Path

import onnx_ir as ir

from seqport.arrays import Floats, Ids
from seqport.bundle.manifest import ALIGNER, DECODER, ENCODER, GENERATE_BY_ROW, REARRANGE, Manifest
from seqport.export import storage
from seqport.export.aligner import aligner_graph
from seqport.export.builder import tidy
from seqport.export.caps import cap_logits, spell_out_capped_attention
from seqport.export.fp16 import folding, fusion, halving, padding
from seqport.export.fp16.functions import fuse_for_cuda
from seqport.export.functions import define_functions
from seqport.export.generate.graph import generate_graph
from seqport.export.int8 import int8_graphs
from seqport.export.merging import merge_products
from seqport.export.operators import traceable
from seqport.export.position_bias import look_up_position_bias
from seqport.export.ranking import add_ranking, rank
from seqport.export.rearranging import rearranging_graph
from seqport.export.samples import Samples
from seqport.export.tracing import trace_decoder, trace_encoder
from seqport.model.transformer import Transformer


def write_graphs(
    model: Transformer,
    manifest: Manifest,
    folder: Path,
    pairs: Sequence[tuple[Ids, Ids]],
    alignment_heads: Floats,
    one_call: Sequence[str],
) -> None:
    """`pairs` are sources with decoder inputs, which show what a narrow precision would harm.

    `one_call` names the graphs of the whole search to write.
    """
    limits, precision = manifest.limits, manifest.precision
    twin = traceable(model, max(limits.source_tokens, limits.new_tokens))
    ranking: Callable[..., list[ir.Value]] = rank
    if precision == "int8":
        models, generator = int8_graphs(twin, pairs, limits.new_tokens)
        ranking = generator.rank
    elif precision == "fp16":
        models = _in_fp16(twin, manifest, folder, pairs)
        models[REARRANGE] = rearranging_graph(halving.HALF)
    else:
        models = {ENCODER: trace_encoder(twin), DECODER: trace_decoder(twin)}
        cap_logits(models[DECODER].graph, model.config.logit_cap or 0)
        models[REARRANGE] = rearranging_graph(halving.SINGLE)
    tidy(models[DECODER])
    models[ALIGNER] = aligner_graph(models[DECODER], model.config, alignment_heads)
    add_ranking(models[DECODER].graph, ranking)
    for each in models.values():
        tidy(each)
    joined = {
        name: generate_graph(models[ENCODER], models[DECODER], manifest, name == GENERATE_BY_ROW)
        for name in one_call
    }
    if precision == "fp16":  # last, so that the graphs derived from the decoder stay plain
        fuse_for_cuda(models[DECODER], model.config)
    for each in (models | joined).values():
        spell_out_capped_attention(each)
    for each in models.values():
        define_functions(each)
    storage.save(models | joined, folder)


def _in_fp16(
    twin: Transformer, manifest: Manifest, folder: Path, pairs: Sequence[tuple[Ids, Ids]]
) -> dict[str, ir.Model]:
    folding.fold_relu_biases(twin)
    folding.fold_output_scale(twin)
    scales = folding.shrink_residuals(twin, pairs)
    models = {ENCODER: trace_encoder(twin), DECODER: trace_decoder(twin)}
    look_up_position_bias(models[DECODER].graph, twin.decoder, manifest.limits.new_tokens)
    tidy(models[DECODER])
    merge_products(models[DECODER])
    for model, scale in zip(models.values(), scales, strict=True):
        model.metadata_props["seqport.residual_scale"] = str(scale)  # for a comparison with eager
        fusion.fuse_residual_norms(model.graph)
        tidy(model)
    halving.halve(models, Samples(pairs, manifest.special_ids.pad, folder))
    cap_logits(models[DECODER].graph, twin.config.logit_cap or 0)
    padding.pad_vocabulary(models[ENCODER].graph, models[DECODER].graph)
    return models
