"""The text layer with a model of our choosing, so that any output can be tried."""

import numpy as np

from seqport.runtime import WholeFile
from seqport.runtime.documents.document import translate_segment
from seqport.runtime.search.alignment import Alignment
from seqport.runtime.search.hypotheses import Hypothesis
from seqport.text import splitting


def searches_of(translator, model, text, seed=0, on_token=None, **keywords):
    """Return the result, and each source and number of beams. `model` maps those to its text.

    Attention is random.
    """
    processor, rng = translator.processor(**keywords), np.random.default_rng(seed)
    codec, searches = processor.codec, []

    def outcome(task):
        if isinstance(task, Alignment):
            return rng.dirichlet([0.1] * len(task.source), len(task.inputs))
        source = codec.source.decode(task.source, mark_unknown=True)
        searches.append((source, task.config.options.beams))
        return [
            Hypothesis([*codec.target.encode(model(*searches[-1])), codec.special.end[0]], -1.0)
        ]

    return _driven(translate_segment(processor, text, 1, on_token=on_token), outcome), searches


def _driven(plan, outcome):
    outcomes = None
    try:
        while True:
            outcomes = list(map(outcome, plan.send(outcomes)))
    except StopIteration as end:
        return end.value


def translate_file_with(translator, model, text, input_format, target_lang="de"):
    """For a bundle of bytes. Each byte of the output attends to the same place in the source."""
    processor = translator.processor(split_sentences=True, protect=True, max_new_tokens=1000)
    codec = processor.codec

    def outcome(task):
        if isinstance(task, Alignment):
            return np.eye(len(task.inputs), len(task.source)) + 1e-3
        written = codec.target.encode(model(codec.source.decode(task.source)))
        return [Hypothesis([*written, codec.special.end[0]], -1.0)]

    file = WholeFile(text.encode(), "file", input_format, ("en", target_lang))
    results = (_driven(file.translate(processor, index), outcome) for index in range(len(file)))
    return file.filled([result.text for result in results])


def translate_with(translator, model, text, seed=0, checks=False, **keywords):
    """`model` maps the text that it reads to the text that it writes, which need make no sense."""
    keywords |= {"seed": seed, "checks": checks}
    return searches_of(translator, lambda source, _: model(source), text, **keywords)[0]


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
