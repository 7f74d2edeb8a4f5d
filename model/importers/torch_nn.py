"""Models built on `torch.nn.Transformer`, under the names of PyTorch's translation tutorial."""

import dataclasses
import warnings
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor, nn

from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Config
from seqport.model.importers import custom
from seqport.model.weights import Names, Weights, count_layers, refuse_weights
from seqport.options import ImportOptions

_SOURCE, _TARGET = "src_tok_emb.embedding.weight", "tgt_tok_emb.embedding.weight"
_POSITIONS, _WIDENING = (
    "positional_encoding.pos_embedding",
    "transformer.encoder.layers.0.linear1.weight",
)
_SUBLAYERS = {
    "encoder": (("self_attn", "mha"),),
    "decoder": (("self_attn", "self_mha"), ("multihead_attn", "cross_mha")),
}


def recognises(weights: Weights) -> bool:
    return any(name.endswith("self_attn.in_proj_weight") for name in weights)


def load(weights: Weights, options: ImportOptions, origin: Path) -> Checkpoint:
    refuse_weights(
        origin, missing=[n for n in (_SOURCE, _TARGET, _POSITIONS, _WIDENING) if n not in weights]
    )
    flags = {
        "--heads": options.heads,
        "--norm-first or --no-norm-first": options.norm_first,
        "--activation": options.activation,
    }
    if absent := [flag for flag, value in flags.items() if value is None]:
        raise SeqportError(
            f"{origin}: weights do not tell how nn.Transformer was built; give {', '.join(absent)} "
            "(its own defaults are --heads 8 --no-norm-first --activation relu)"
        )
    assert options.heads is not None
    assert options.activation is not None
    config = Config(
        source_vocab=len(weights[_SOURCE]),
        target_vocab=len(weights[_TARGET]),
        d_model=weights[_SOURCE].shape[-1],
        heads=options.heads,
        d_ff=len(weights[_WIDENING]),
        encoder_layers=count_layers(weights, "transformer.encoder.layers"),
        decoder_layers=count_layers(weights, "transformer.decoder.layers"),
        norm_first=bool(options.norm_first),
        final_norm=True,
        positions="stored",
        max_positions=weights[_POSITIONS].shape[:-1].numel(),
        activation=options.activation,
        attention_bias=True,
    )
    options = dataclasses.replace(
        options, source_markers=options.source_markers or ("both" if options.source_vocab else None)
    )
    model = custom.CustomModel(config, weights, _names(), _Tutorial(config, weights))
    return custom.load(model, options, "torch.nn", origin)


def _names() -> Names:
    names: Names = {
        _SOURCE: "encoder.emb.lut.weight",
        _TARGET: "decoder.emb.lut.weight",
        _POSITIONS: "encoder.pos.pe",
        "generator": "generator.linear",
    }
    for stack, attentions in _SUBLAYERS.items():
        theirs, ours = f"transformer.{stack}.layers.*", f"{stack}.layers.*"
        names[f"transformer.{stack}.norm"] = f"{stack}.norm"
        names |= {f"{theirs}.linear{n}": f"{ours}.ffn.w{n}" for n in (1, 2)}
        for number, (_, sublayer) in enumerate([*attentions, ("", "ffn")], 1):
            names[f"{theirs}.norm{number}"] = f"{ours}.{sublayer}.norm"
        for a, b in attentions:
            names[f"{theirs}.{a}.out_proj"] = f"{ours}.{b}.linear"
            for part in "weight", "bias":
                names[f"{theirs}.{a}.in_proj_{part}"] = tuple(
                    f"{ours}.{b}.W_{x}.{part}" for x in "QKV"
                )
    return names


class _Tutorial:
    """The oracle: PyTorch's own layers on the checkpoint's weights."""

    def __init__(self, config: Config, weights: Weights) -> None:
        self._config, self._weights = config, {name: w.float() for name, w in weights.items()}

    @cached_property
    def _layers(self) -> nn.Transformer:
        config = self._config
        sizes = (
            config.d_model,
            config.heads,
            config.encoder_layers,
            config.decoder_layers,
            config.d_ff,
        )
        with warnings.catch_warnings(action="ignore"):  # about a fast path that is not used
            layers = nn.Transformer(
                *sizes, activation=config.activation, norm_first=config.norm_first
            )
        layers.load_state_dict({n: self._weights[f"transformer.{n}"] for n in layers.state_dict()})
        return layers.eval()

    def __call__(self, source: Tensor, target: Tensor, source_mask: Tensor) -> Tensor:
        length, padding = target.shape[1], ~source_mask
        hidden = self._layers(
            self._embed(source, _SOURCE),
            self._embed(target, _TARGET),
            tgt_mask=torch.ones(length, length, dtype=torch.bool).triu(1),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        generator = self._weights["generator.weight"], self._weights["generator.bias"]
        return nn.functional.linear(hidden.transpose(0, 1), *generator)

    def _embed(self, ids: Tensor, table: str) -> Tensor:
        width = self._config.d_model
        positions = self._weights[_POSITIONS].reshape(-1, 1, width)[: ids.shape[1]]
        return self._weights[table][ids.T] * width**0.5 + positions
