"""BART and mBART. Marian and M2M100 also descend from fairseq, and share the names here."""

import dataclasses
from typing import Any

import torch

from seqport.errors import SeqportError
from seqport.model.config import Config
from seqport.model.importers.huggingface import Family, activation
from seqport.model.importers.tokenization import saved_text
from seqport.model.weights import Names, Weights, rename, tie

STACKS = "encoder", "decoder"
OFFSET = 2  # fairseq's first position
_PROJECTIONS = {"q_proj": "W_Q", "k_proj": "W_K", "v_proj": "W_V", "out_proj": "linear"}
_ATTENTIONS = (
    ("encoder", "self_attn", "mha"),
    ("decoder", "self_attn", "self_mha"),
    ("decoder", "encoder_attn", "cross_mha"),
)


def _names() -> Names:
    names: Names = {"lm_head": "generator.linear", "final_logits_bias": "generator.linear.bias"}
    for stack in STACKS:
        layer = f"{stack}.layers.*"
        names |= {
            f"{stack}.version": None,
            f"{stack}.embed_tokens": f"{stack}.emb.lut",
            f"{stack}.embed_positions.weight": f"{stack}.pos.pe",
            f"{stack}.embed_positions": None,  # buffers that older versions saved
            f"{stack}.layernorm_embedding": f"{stack}.emb_norm",
            f"{stack}.layer_norm": f"{stack}.norm",
            f"{layer}.fc1": f"{layer}.ffn.w1",
            f"{layer}.fc2": f"{layer}.ffn.w2",
            f"{layer}.final_layer_norm": f"{layer}.ffn.norm",
        }
    for stack, their_name, our_name in _ATTENTIONS:
        theirs, ours = f"{stack}.layers.*.{their_name}", f"{stack}.layers.*.{our_name}"
        names[f"{theirs}_layer_norm"] = f"{ours}.norm"
        names |= {f"{theirs}.{a}": f"{ours}.{b}" for a, b in _PROJECTIONS.items()}
    return names


def common_config(theirs: Any, **changes: Any) -> Config:
    config = Config(
        source_vocab=theirs.vocab_size,
        target_vocab=theirs.vocab_size,
        d_model=theirs.d_model,
        heads=_in_both_stacks(theirs, "attention_heads"),
        d_ff=_in_both_stacks(theirs, "ffn_dim"),
        encoder_layers=theirs.encoder_layers,
        decoder_layers=theirs.decoder_layers,
        positions="stored",
        max_positions=theirs.max_position_embeddings,
        activation=activation(theirs.activation_function),
        attention_bias=True,
        scale_embeddings=theirs.scale_embedding,
    )
    return dataclasses.replace(config, **changes)


def _in_both_stacks(theirs: Any, setting: str) -> int:
    encoder, decoder = (getattr(theirs, f"{stack}_{setting}") for stack in STACKS)
    if encoder != decoder:
        raise SeqportError(f"encoder_{setting} and decoder_{setting} differ, which is unsupported")
    return int(encoder)


def common_weights(theirs: Weights, config: Config) -> Weights:
    weights = rename({k.removeprefix("model."): v for k, v in theirs.items()}, _names())
    tie(weights, "shared.weight", "encoder.emb.lut.weight", "decoder.emb.lut.weight")
    tie(weights, "decoder.emb.lut.weight", "generator.linear.weight")
    weights.pop("shared.weight", None)
    if config.generator_bias:
        bias = weights.get("generator.linear.bias", torch.zeros(config.target_vocab))
        weights["generator.linear.bias"] = bias.flatten()
    return weights


def _weights(theirs: Weights, config: Config) -> Weights:
    weights = common_weights(theirs, config)
    return {k: v[None, OFFSET:] if k.endswith("pos.pe") else v for k, v in weights.items()}


BART = Family(lambda theirs: common_config(theirs, embedding_norm=True), _weights, saved_text)
MBART = Family(
    lambda theirs: common_config(theirs, embedding_norm=True, norm_first=True, final_norm=True),
    _weights,
    saved_text,
)
