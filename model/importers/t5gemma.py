"""T5Gemma: Gemma 2's layers in two stacks, which may differ in every size."""

import dataclasses
from typing import Any

from seqport.errors import SeqportError
from seqport.model.config import Config
from seqport.model.importers.huggingface import Family, activation
from seqport.model.importers.tokenization import saved_text
from seqport.model.weights import Names, Weights, rename, tie

_ATTENTION = {"q_proj": "W_Q", "k_proj": "W_K", "v_proj": "W_V", "o_proj": "linear"}
_FEED_FORWARD = {"gate_proj": "w1", "up_proj": "gate", "down_proj": "w2"}
_SUBLAYERS = (  # with what the names of its two norms call it
    ("encoder", "self_attn", "self_attn", "mha", _ATTENTION),
    ("encoder", "mlp", "feedforward", "ffn", _FEED_FORWARD),
    ("decoder", "self_attn", "self_attn", "self_mha", _ATTENTION),
    ("decoder", "cross_attn", "cross_attn", "cross_mha", _ATTENTION),
    ("decoder", "mlp", "feedforward", "ffn", _FEED_FORWARD),
)


def _names() -> Names:
    names: Names = {"lm_head.out_proj": "generator.linear"}
    for stack, their_name, in_norms, our_name, parts in _SUBLAYERS:
        theirs, ours = f"model.{stack}.layers.*", f"{stack}.layers.*.{our_name}"
        names |= {
            f"model.{stack}.embed_tokens": f"{stack}.emb.lut",
            f"model.{stack}.norm": f"{stack}.norm",
            f"{theirs}.pre_{in_norms}_layernorm": f"{ours}.norm",
            f"{theirs}.post_{in_norms}_layernorm": f"{ours}.branch_norm",
        }
        names |= {f"{theirs}.{their_name}.{a}": f"{ours}.{b}" for a, b in parts.items()}
    return names


def _config(theirs: Any) -> Config:
    return dataclasses.replace(
        _stack_config(theirs, theirs.decoder),
        logit_cap=theirs.decoder.final_logit_softcapping,
        encoder=_stack_config(theirs, theirs.encoder),
    )


def _stack_config(whole: Any, own: Any) -> Config:
    if (kind := own.rope_parameters["rope_type"]) != "default":
        raise SeqportError(f"rotary positions of the type {kind!r:.40} are not supported")
    positions = own.max_position_embeddings
    if "sliding_attention" in own.layer_types:  # within its window, it is plain attention
        positions = min(positions, own.sliding_window - 1)
    return Config(
        source_vocab=whole.encoder.vocab_size,
        target_vocab=whole.decoder.vocab_size,
        d_model=own.hidden_size,
        heads=own.num_attention_heads,
        kv_heads=own.num_key_value_heads,
        head_size=own.head_dim,
        d_ff=own.intermediate_size,
        encoder_layers=whole.encoder.num_hidden_layers,
        decoder_layers=whole.decoder.num_hidden_layers,
        norm="rms",
        norm_eps=own.rms_norm_eps,
        norm_first=True,
        branch_norm=True,
        final_norm=True,
        positions="rotary",
        max_positions=positions,
        rotary_base=own.rope_parameters["rope_theta"],
        activation=activation(own.hidden_activation),
        gated=True,
        attention_bias=own.attention_bias,
        feed_forward_bias=False,
        generator_bias=False,
        query_scale=own.query_pre_attn_scalar**-0.5,
        score_cap=own.attn_logit_softcapping,
    )


def _weights(theirs: Weights, config: Config) -> Weights:
    """A Gemma norm stores its gain less 1."""
    weights = rename(theirs, _names())
    tie(weights, "decoder.emb.lut.weight", "generator.linear.weight")
    return {k: v.float() + 1 if k.endswith("norm.weight") else v for k, v in weights.items()}


FAMILY = Family(_config, _weights, saved_text)
