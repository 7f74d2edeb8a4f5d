"""Discovery from end to end: record, recognise, assemble, prove."""

from typing import NamedTuple

import torch
from torch import nn

from seqport.model.config import StackName
from seqport.model.discovery.assembly import Assembly
from seqport.model.discovery.fitting import NotUnderstood
from seqport.model.discovery.graph import Node, Side
from seqport.model.discovery.placement import read_positions
from seqport.model.discovery.proof import prove
from seqport.model.discovery.stacks import FoundStack, read_generator, read_stacks
from seqport.model.discovery.subject import Subject, Unpadded
from seqport.model.oracle import Forward
from seqport.model.transformer import Transformer
from seqport.model.weights import assemble


class Discovery(NamedTuple):
    model: Transformer
    oracle: Forward
    pad_ids: dict[Side, int]


@torch.no_grad()
def discover(module: nn.Module, forward: Forward, max_positions: int) -> Discovery:
    subject = Subject(module, forward)
    encoder, decoder = read_stacks(subject.short)
    stacks: dict[StackName, FoundStack] = {"encoder": encoder, "decoder": decoder}
    generator, gives_probabilities = read_generator(decoder.tail)
    if len(generator.bias) != len(decoder.table):
        sizes = f"{len(generator.bias)} outputs for {len(decoder.table)} target embeddings"
        raise NotUnderstood(subject.short.output.module, f"it has {sizes}")
    assembly, length = Assembly(stacks, generator), subject.longest_input(max_positions)
    longest = subject.record(*subject.sample(length, length))

    def at_full_length(node: Node) -> Node:
        if found := longest.counterpart(node, subject.short):
            return found
        raise NotUnderstood(node, f"it is not computed for an input of {length} ids")

    settings, position_weights = read_positions(assembly, stacks, length, at_full_length)
    config = assembly.config(**settings)
    model = assemble(config, assembly.weights(config) | position_weights, type(module).__name__)
    oracle = Unpadded(forward, gives_probabilities)
    prove(model, oracle, subject, assembly)
    return Discovery(model, oracle, subject.pad_ids)
