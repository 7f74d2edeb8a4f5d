"""The text layer with a model of our choosing, so that any output can be tried."""

import numpy as np

from seqport.runtime.documents.document import translate_segment
from seqport.runtime.search.alignment import Alignment
from seqport.runtime.search.hypotheses import Hypothesis
from seqport.text import splitting


def translate_with(translator, model, text, seed=0, **keywords):
    """`model` maps the text that it reads to the text that it writes. Attention is random."""
    processor, rng = translator.processor(**keywords), np.random.default_rng(seed)
    codec = processor.codec

    def outcome(task):
        if isinstance(task, Alignment):
            return rng.dirichlet([0.1] * len(task.source), len(task.inputs))
        written = model(codec.source.decode(task.source, mark_unknown=True))
        return [Hypothesis([*codec.target.encode(written), codec.special.end[0]], -1.0)]

    plan, outcomes = translate_segment(processor, text, 1), None
    try:
        while True:
            outcomes = list(map(outcome, plan.send(outcomes)))
    except StopIteration as end:
        return end.value


def sentences_of(translator, text, **keywords):
    """What the model is given to read."""
    read = []
    translate_with(translator, lambda source: read.append(source) or source, text, **keywords)
    return read


def split(text, language):
    """The sentences of a paragraph that has no spans."""
    parts = splitting.sentences(text, (0, len(text)), language)
    spans = (splitting.trimmed(text, part) for part in parts)
    return [text[start:end] for start, end in filter(None, spans)]
