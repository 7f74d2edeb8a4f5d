"""T5 and its kin: RMS norms before each sublayer, relative positions, and no biases."""

import logging
import re
from typing import Any

from seqport.model.config import Config
from seqport.model.importers.huggingface import Family, activation
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import TextSide, shared_text
from seqport.model.weights import Names, Weights, rename, tie
from seqport.options import ImportOptions

log = logging.getLogger(__name__)

_ATTENTION = {"q": "W_Q", "k": "W_K", "v": "W_V", "o": "linear"}
_FEED_FORWARD = {"wi": "w1", "wi_0": "w1", "wi_1": "gate", "wo": "w2"}
_SUBLAYERS = (
    ("encoder", 0, "SelfAttention", "mha", _ATTENTION),
    ("encoder", 1, "DenseReluDense", "ffn", _FEED_FORWARD),
    ("decoder", 0, "SelfAttention", "self_mha", _ATTENTION),
    ("decoder", 1, "EncDecAttention", "cross_mha", _ATTENTION),
    ("decoder", 2, "DenseReluDense", "ffn", _FEED_FORWARD),
)


def _names(config: Config) -> Names:
    names: Names = {
        "lm_head": "generator.linear",
        "decoder.block.0.layer.1.EncDecAttention.relative_attention_bias": None,  # never read
    }
    for stack in "encoder", "decoder":
        names[f"{stack}.embed_tokens"] = f"{stack}.emb.lut"
        names[f"{stack}.final_layer_norm"] = f"{stack}.norm"
        layer, own = ("*", ".*") if config.relative_per_layer else (0, "")
        table = f"{stack}.block.{layer}.layer.0.SelfAttention.relative_attention_bias"
        names[table] = f"{stack}.relative{own}.scores"
    for stack, index, their_name, our_name, parts in _SUBLAYERS:
        theirs, ours = f"{stack}.block.*.layer.{index}", f"{stack}.layers.*.{our_name}"
        names[f"{theirs}.layer_norm"] = f"{ours}.norm"
        names |= {f"{theirs}.{their_name}.{a}": f"{ours}.{b}" for a, b in parts.items()}
    return names


def _config(theirs: Any) -> Config:
    return Config(
        source_vocab=theirs.vocab_size,
        target_vocab=theirs.vocab_size,
        d_model=theirs.d_model,
        heads=theirs.num_heads,
        head_size=theirs.d_kv,
        d_ff=theirs.d_ff,
        encoder_layers=theirs.num_layers,
        decoder_layers=theirs.num_decoder_layers,
        norm="rms",
        norm_eps=theirs.layer_norm_epsilon,
        norm_first=True,
        final_norm=True,
        positions="relative",
        max_positions=None,
        relative_buckets=theirs.relative_attention_num_buckets,
        relative_max_distance=theirs.relative_attention_max_distance,
        relative_per_layer=theirs.model_type == "umt5",
        activation=activation(theirs.dense_act_fn),
        gated=theirs.is_gated_act,
        feed_forward_bias=False,
        generator_bias=False,
        scale_embeddings=False,
        scale_attention=False,
        scale_output=getattr(theirs, "scale_decoder_outputs", False),
    )


def _weights(theirs: Weights, config: Config) -> Weights:
    weights = rename(theirs, _names(config))
    tables = "encoder.emb.lut.weight", "decoder.emb.lut.weight", "generator.linear.weight"
    tie(weights, "shared.weight", *tables)
    weights.pop("shared.weight", None)
    return weights


def _text(pretrained: Pretrained, config: Config, options: ImportOptions) -> TextSide:
    prefix, source, target = _task(pretrained, options)
    size = config.source_vocab
    return shared_text(pretrained, size, prefix=prefix, source_lang=source, target_lang=target)


def _task(pretrained: Pretrained, options: ImportOptions) -> tuple[str, str | None, str | None]:
    """A prefix implies its languages and the reverse, where the config lists that task."""
    tasks = pretrained.read_json("config.json").get("task_specific_params") or {}
    for name, task in tasks.items():
        if (pair := re.fullmatch(r"translation_(\w+)_to_(\w+)", name)) and "prefix" in task:
            source, target = options.source_lang or pair[1], options.target_lang or pair[2]
            if options.prefix is None and (source, options.target_lang) == pair.groups():
                return task["prefix"], source, target
            if options.prefix is not None and options.prefix.strip() == task["prefix"].strip():
                return task["prefix"], source, target
    if options.prefix is None and tasks:
        prefixes = [task.get("prefix") for task in tasks.values()]
        log.warning(
            "%s expects a task before each line; --prefix adds one: %s", pretrained, prefixes
        )
    return options.prefix or "", options.source_lang, options.target_lang


FAMILY = Family(_config, _weights, _text)
