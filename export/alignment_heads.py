"""Choosing the heads that align words, without labelled data.

When one word of a source is swapped for another, the output changes where that word's translation
stands. The heads that look at the swapped word from there are the ones that align.
"""

import contextlib
import random
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import Tensor

from seqport.arrays import Floats, Ids
from seqport.errors import SeqportError
from seqport.model.layers import ScaledDotProductAttention
from seqport.model.oracle import Oracle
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


def choose_heads(model: Transformer, oracle: Oracle, codec: Codec) -> Floats:
    """Return [layers, heads] shares that sum to 1."""
    limits, pairs = codec.manifest.limits, list(_minimal_pairs(codec))
    sources = list(dict.fromkeys(tuple(ids) for pair in pairs for ids in pair))
    options = codec.manifest.search.deterministic(
        beams=1, min_new_tokens=0, max_new_tokens=min(_STEPS, limits.new_tokens)
    )
    outputs = dict(zip(sources, oracle.generate(sources, options), strict=True))
    scores = np.zeros((model.config.decoder_layers, model.config.heads), np.float32)
    for other, source in pairs:
        target = outputs[tuple(source)]
        looked_at, changed = _difference(source, other), _difference(target, outputs[tuple(other)])
        weights = eager_cross_attention(model, source, [oracle.special.start, *target[:-1]])
        if count := changed.stop - changed.start:  # a long change says little about each token
            scores += weights[:, :, changed, looked_at].sum((2, 3)) / count**2
    least = max(_NEARLY * scores.max(), np.sort(scores, axis=None)[-min(_MOST_HEADS, scores.size)])
    chosen = (scores >= least).astype(np.float32)
    return chosen / chosen.sum()


@torch.no_grad()
def eager_cross_attention(model: Transformer, source: Ids, inputs: Ids) -> Floats:
    """[layers, heads, inputs, source]"""
    found: dict[int, Tensor] = {}

    def keep(layer: int, _: object, given: tuple[Tensor], __: object) -> None:
        found[layer] = given[0][0]

    with contextlib.ExitStack() as hooks:
        for layer in range(model.config.decoder_layers):
            module = model.get_submodule(f"decoder.layers.{layer}.cross_mha.attention")
            dropout = cast(ScaledDotProductAttention, module).dropout  # it is given the weights
            hooks.enter_context(dropout.register_forward_hook(partial(keep, layer)))
        ids = torch.tensor([source])
        model(ids, torch.tensor([inputs]), torch.ones_like(ids, dtype=torch.bool))
    return torch.stack(list(found.values())).numpy()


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
