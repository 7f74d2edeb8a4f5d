"""Choosing the heads that align words, without labelled data.

When one word of a source is swapped for another, the output changes where that word's translation
stands. The heads that look at the swapped word from there are the ones that align.
"""

import contextlib
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from seqport.arrays import Floats, Ids
from seqport.errors import SeqportError
from seqport.model.layers import ScaledDotProductAttention
from seqport.model.oracle import Oracle, as_tensors
from seqport.model.transformer import Transformer
from seqport.text.codec import Codec

# Names and numbers are copied, whatever language the model reads.
_FRAMES = {
    "{} bought {} books for his {} yesterday.": [("Tom", "Peter"), ("25", "40"), ("mother", "son")],
    "The {} is in {}, near house number {}.": [
        ("hotel", "school"),
        ("Paris", "Berlin"),
        ("7", "12"),
    ],
    "In {}, I gave a {} car to {}.": [("1990", "2015"), ("red", "small"), ("Mary", "Anna")],
    "We {} drink {} in the {}.": [("never", "often"), ("tea", "milk"), ("morning", "garden")],
}
_STEPS = 32
_NEARLY = 0.75  # of the best head's score
_MOST_HEADS = 8


class Swap(NamedTuple):
    """A source with one word swapped, and where its output differs from the original's."""

    source: Ids
    word: slice  # of the source
    inputs: Ids  # the decoder's, up to the end of the change
    changed: slice  # of the inputs


def swap_words(oracle: Oracle, codec: Codec) -> list[Swap]:
    """Return the swaps that change the output."""
    limits, pairs = codec.manifest.limits, list(_minimal_pairs(codec))
    sources = list(dict.fromkeys(tuple(ids) for pair in pairs for ids in pair))
    options = codec.manifest.search.deterministic(
        beams=1, min_new_tokens=0, max_new_tokens=min(_STEPS, limits.new_tokens)
    )
    outputs = dict(zip(sources, oracle.generate(sources, options), strict=True))
    swaps = []
    for other, source in pairs:
        target = outputs[tuple(source)]
        changed = _difference(target, outputs[tuple(other)])
        if changed.stop > changed.start:
            inputs = [oracle.special.start, *target][: changed.stop]
            swaps.append(Swap(source, _difference(source, other), inputs, changed))
    return swaps


def choose_heads(model: Transformer, swaps: Sequence[Swap]) -> Floats:
    """Return [layers, heads] shares that sum to 1."""
    scores = np.zeros((model.config.decoder_layers, model.config.heads), np.float32)
    if swaps:
        found = eager_cross_attention(model, [s.source for s in swaps], [s.inputs for s in swaps])
        for swap, weights in zip(swaps, found, strict=True):
            count = swap.changed.stop - swap.changed.start  # a long change says little of a token
            scores += weights[:, :, swap.changed, swap.word].sum((2, 3)) / count**2
    least = max(_NEARLY * scores.max(), np.sort(scores, axis=None)[-min(_MOST_HEADS, scores.size)])
    chosen = (scores >= least).astype(np.float32)
    return chosen / chosen.sum()


@torch.no_grad()
def eager_cross_attention(
    model: Transformer, sources: Sequence[Ids], inputs: Sequence[Ids]
) -> Floats:
    """[batch, layers, heads, inputs, source], padded"""
    found: list[Tensor] = []

    def keep(_: object, given: tuple[Tensor], __: object) -> None:
        found.append(given[0])

    with contextlib.ExitStack() as hooks:
        for layer in range(model.config.decoder_layers):
            module = model.get_submodule(f"decoder.layers.{layer}.cross_mha.attention")
            dropout = cast(ScaledDotProductAttention, module).dropout  # it is given the weights
            hooks.enter_context(dropout.register_forward_hook(keep))
        ids, mask = as_tensors(sources)
        model.decoder(as_tensors(inputs)[0], model.encode(ids, mask), mask)
    return torch.stack(found, dim=1).numpy()


def _minimal_pairs(codec: Codec) -> Iterator[tuple[Ids, Ids]]:
    rng, size = random.Random(0), codec.manifest.source_vocabulary.size
    for frame, slots in _FRAMES.items():
        usual = [first for first, _ in slots]
        for place, (_, second) in enumerate(slots):
            texts = frame.format(*usual), frame.format(*usual[:place], second, *usual[place + 1 :])
            try:
                first, other = (codec.encode(text, truncate=True).ids for text in texts)
            except SeqportError:  # it takes ids, or only its own words
                first = rng.choices(range(size), k=min(6, codec.manifest.limits.source_tokens))
                other = [*first[:-1], rng.randrange(size)]
            if first and other:
                yield first, other


def _difference(ids: Ids, others: Ids) -> slice:
    """Return what is left of `ids` without the beginning and the end that both share."""

    def shared(a: Ids, b: Ids) -> int:
        return next(
            (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
        )

    start = shared(ids, others)
    return slice(start, len(ids) - shared(ids[start:][::-1], others[start:][::-1]))
