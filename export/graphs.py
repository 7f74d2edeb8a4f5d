"""The export from end to end: trace, rewrite for a precision, and write."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from seqport.arrays import Floats, Ids
from seqport.bundle.manifest import ALIGNER, DECODER, ENCODER, GENERATE_BY_ROW, REARRANGE, Manifest
from seqport.export import int8, storage
from seqport.export.aligner import aligner_graph
from seqport.export.builder import tidy
from seqport.export.fp16 import folding, fusion, halving, padding
from seqport.export.fp16.functions import fuse_for_cuda
from seqport.export.functions import define_functions
from seqport.export.generate.graph import generate_graph
from seqport.export.merging import merge_products
from seqport.export.operators import traceable
from seqport.export.position_bias import look_up_position_bias
from seqport.export.ranking import add_ranking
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
    row_error: float,
    one_call: Sequence[str],
) -> None:
    """`pairs` are sources with decoder inputs, which show what a narrow precision would harm.

    In int8, a layer whose rounding errs by more than `row_error` stays in fp32. `one_call` names
    the graphs of the whole search to write.
    """
    limits, precision = manifest.limits, manifest.precision
    twin = traceable(model, max(limits.source_tokens, limits.new_tokens))
    models = (
        _in_fp16(twin, manifest, folder, pairs) if precision == "fp16" else _trace(twin, manifest)
    )
    if manifest.int8_form:
        int8.quantize(models[ENCODER], models[DECODER], twin, pairs, manifest.int8_form, row_error)
    else:
        models[REARRANGE] = rearranging_graph(
            halving.HALF if precision == "fp16" else halving.SINGLE
        )
    tidy(models[DECODER])
    models[ALIGNER] = aligner_graph(models[DECODER], model.config, alignment_heads)
    add_ranking(models[DECODER].graph, model.config.target_vocab, by_blocks=precision == "int8")
    for each in models.values():
        tidy(each)
    joined = {
        name: generate_graph(models[ENCODER], models[DECODER], manifest, name == GENERATE_BY_ROW)
        for name in one_call
    }
    if precision == "fp16":  # last, so that the graphs derived from the decoder stay plain
        fuse_for_cuda(models[DECODER], model.config)
    for each in models.values():
        define_functions(each)
    storage.save(models | joined, folder)


def _trace(twin: Transformer, manifest: Manifest) -> dict[str, ir.Model]:
    decoder = trace_decoder(twin)
    if manifest.precision != "fp32":
        look_up_position_bias(decoder.graph, twin.decoder, manifest.limits.new_tokens)
        tidy(decoder)
    return {ENCODER: trace_encoder(twin), DECODER: decoder}


def _in_fp16(
    twin: Transformer, manifest: Manifest, folder: Path, pairs: Sequence[tuple[Ids, Ids]]
) -> dict[str, ir.Model]:
    folding.fold_relu_biases(twin)
    folding.fold_output_scale(twin)
    scales = folding.shrink_residuals(twin, pairs)
    models = _trace(twin, manifest)
    merge_products(models[DECODER])
    for model, scale in zip(models.values(), scales, strict=True):
        model.metadata_props["seqport.residual_scale"] = str(scale)  # for a comparison with eager
        fusion.fuse_residual_norms(model.graph)
        tidy(model)
    halving.halve(models, Samples(pairs, manifest.special_ids.pad, folder))
    padding.pad_vocabulary(models[ENCODER].graph, models[DECODER].graph)
    return models
