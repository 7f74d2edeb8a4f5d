"""Discovery from end to end: record, recognise, assemble, prove."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import nn

from seqport.model.discovery.assembly import Assembly
from seqport.model.discovery.fitting import Linear
from seqport.model.discovery.graph import Node, NotUnderstood, Side
from seqport.model.discovery.output import read_output
from seqport.model.discovery.placement import read_positions
from seqport.model.discovery.proof import prove
from seqport.model.discovery.stacks import read_stacks
from seqport.model.discovery.subject import Subject, Unpadded
from seqport.model.oracle import Forward
from seqport.model.transformer import Transformer
from seqport.model.weights import assemble, tie


class Discovery(NamedTuple):
    model: Transformer
    oracle: Forward
    pad_ids: dict[Side, int]


@torch.no_grad()
def discover(module: nn.Module, forward: Forward, max_positions: int) -> Discovery:
    subject = Subject(module, forward, max_positions)
    encoder, decoder = read_stacks(subject.short)
    head, generator, gives_probabilities = read_output(decoder.tail)
    if len(generator.bias) != len(decoder.table):
        sizes = f"{len(generator.bias)} outputs for {len(decoder.table)} target embeddings"
        raise NotUnderstood(subject.short.output.module, f"it has {sizes}")
    stacks = Assembly("encoder", encoder), Assembly("decoder", decoder, head)
    model = _rebuild(subject, stacks, generator, type(module).__name__)
    oracle = Unpadded(forward, gives_probabilities)
    prove(model, oracle, subject, stacks)
    return Discovery(model, oracle, subject.pad_ids)


def _rebuild(
    subject: Subject, stacks: Sequence[Assembly], generator: Linear, origin: str
) -> Transformer:
    length, biased = subject.longest_input, bool(generator.bias.any())
    longest = subject.record(*subject.sample(length, length))

    def at_full_length(node: Node) -> Node:
        if found := longest.counterpart(node, subject.short):
            return found
        raise NotUnderstood(node, f"it is not computed for an input of {length} ids")

    whole = {
        "source_vocab": len(stacks[0].stack.table),
        "target_vocab": len(generator.bias),
        "encoder_layers": stacks[0].depth,
        "decoder_layers": stacks[1].depth,
        "generator_bias": biased,
    }
    configs, weights = [], generator.weights("generator.linear", biased)
    for each in stacks:
        settings, position_weights = read_positions(each, length, at_full_length)
        configs.append(each.config(**whole, **settings))
        weights |= each.weights(configs[-1]) | position_weights
    tie(weights, "decoder.emb.lut.weight", "encoder.emb.lut.weight", "generator.linear.weight")
    tie(weights, *(name for name in weights if name.endswith(".pos.pe")))
    encoder, decoder = configs
    config = decoder if encoder == decoder else dataclasses.replace(decoder, encoder=encoder)
    return assemble(config, weights, origin)
