"""Recognising what follows the decoder's last layer: any prediction head, and the generator."""

from collections.abc import Sequence
from typing import NamedTuple

from seqport.model.config import Activation
from seqport.model.discovery import fitting
from seqport.model.discovery.fitting import CLOSE, Linear, relative_error
from seqport.model.discovery.graph import Node, NotUnderstood, between
from seqport.model.discovery.norms import FoundNorm, leading_norms
from seqport.model.layers import ACTIVATIONS


class FoundHead(NamedTuple):
    linear: Linear
    activation: Activation
    norm: FoundNorm


class FoundOutput(NamedTuple):
    head: FoundHead | None
    generator: Linear
    gives_probabilities: bool


def read_output(tail: list[Node]) -> FoundOutput:
    """`tail` is the bottlenecks from the end of the decoder's last norm on."""
    if head := _read_head(tail):
        tail = tail[tail.index(head.norm.end) :]
    start, end = tail[0], tail[-1]
    logits = fitting.affine_part(tail)[-1]
    trial = fitting.noise(fitting.length_of(end), fitting.width_of(logits)) * 8
    output = fitting.row_function(logits, end)(trial)
    for is_probability in False, True:
        got = (output.log() if is_probability else output).log_softmax(1)
        if got.shape == trial.shape and relative_error(got.exp(), trial.softmax(1)) < CLOSE:
            generator = fitting.linear_between(start, logits, "the output layer")
            return FoundOutput(head, generator, is_probability)
    raise NotUnderstood(
        fitting.culprit(between([logits], [end]), {"softmax", "log_softmax"}),
        "the decoder must end in one linear layer, and at most a softmax or its logarithm; "
        "a prediction head before it must keep the decoder's width",
    )


def _read_head(tail: Sequence[Node]) -> FoundHead | None:
    """BERT's is a linear layer as wide as the decoder, an activation and a norm."""
    projected, width = fitting.affine_part(tail)[-1], fitting.width_of(tail[0])
    rest = tail[tail.index(projected) + 1 :]
    if not rest or {fitting.width_of(projected), fitting.width_of(rest[0])} != {width}:
        return None
    trial = fitting.trial_rows(fitting.length_of(projected), width)[1]
    got = fitting.row_function(projected, rest[0])(trial)
    errors = {name: relative_error(each(trial), got) for name, each in ACTIVATIONS.items()}
    activation, norms = min(errors, key=errors.__getitem__), leading_norms(rest)
    if errors[activation] > CLOSE / 10 or len(norms) != 1:
        return None
    linear = fitting.linear_between(tail[0], projected, "the prediction head")
    return FoundHead(linear, activation, norms[0])
