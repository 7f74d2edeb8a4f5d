"""The reference Transformer: a state dict whose keys are our own, or a folder from `train`."""

import dataclasses
import re
from pathlib import Path

from seqport.bundle import records
from seqport.errors import SeqportError
from seqport.model import folder
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Config
from seqport.model.importers.bare import describe
from seqport.model.weights import Weights, assemble, count_layers, refuse_weights
from seqport.options import ImportOptions

_SIZED_BY = "encoder.emb.lut.weight", "decoder.emb.lut.weight", "encoder.layers.0.ffn.w1.weight"


def load(weights: Weights, options: ImportOptions, origin: Path) -> Checkpoint:
    if options.norm_first or options.activation:
        raise SeqportError("--norm-first and --activation are for torch.nn.Transformer weights")
    model = assemble(_config(weights, options.heads, origin), weights, origin)
    return describe("reference", model, model, options)


def _config(weights: Weights, heads: int | None, origin: Path) -> Config:
    if missing := [name for name in _SIZED_BY if name not in weights or weights[name].dim() != 2]:
        ours = re.compile(r"(en|de)coder\.(emb\.lut|pos\.pe|layers\.\d+\.(\w*mha|ffn))|generator\.")
        refuse_weights(origin, unknown=[n for n in weights if not ours.match(n)], missing=missing)
    if heads is None:
        raise SeqportError(f"{origin}: weights do not tell the number of heads; give --heads")
    (source_vocab, d_model), (target_vocab, _), (d_ff, _) = (weights[n].shape for n in _SIZED_BY)
    depths = count_layers(weights, "encoder.layers"), count_layers(weights, "decoder.layers")
    config = Config(source_vocab, target_vocab, d_model, heads, d_ff, *depths)
    table = weights.get("encoder.pos.pe")
    if table is not None and table.dim() == 3:  # what the model was trained with, formula or not
        return dataclasses.replace(config, positions="stored", max_positions=table.shape[1])
    return config


def with_settings(path: Path, options: ImportOptions) -> ImportOptions:
    settings = records.load(folder.Settings, path / folder.SETTINGS, folder.FORMAT_VERSION)
    if options.heads not in (None, settings.heads):
        raise SeqportError(f"{path} was trained with {settings.heads} heads, not {options.heads}")
    return dataclasses.replace(
        options,
        heads=settings.heads,
        source_lang=options.source_lang or settings.source_lang,
        target_lang=options.target_lang or settings.target_lang,
        source_vocab=options.source_vocab or str(path / folder.SOURCE_VOCAB),
        target_vocab=options.target_vocab or str(path / folder.TARGET_VOCAB),
    )
