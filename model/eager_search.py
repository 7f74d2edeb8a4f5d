"""Greedy and beam search over whole vocabularies and plain lists: slow, and easy to believe."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from seqport.arrays import Ids
from seqport.bundle.manifest import SpecialIds
from seqport.options import SearchOptions

Scored = tuple[float, list[int]]
# (each row's sentence number, its target so far) -> [rows, vocabulary] logits of the next token
NextLogits = Callable[[Sequence[int], Sequence[Ids]], Tensor]


@dataclass
class Sentence:
    running: list[Scored]
    finished: list[Scored] = field(default_factory=list)


def eager_search(
    next_logits: NextLogits, sources: Sequence[Ids], special: SpecialIds, options: SearchOptions
) -> list[list[int]]:
    sentences = [Sentence([(0.0, [special.start, *options.opening])]) for _ in sources]
    while rows := [(number, ids) for number, s in enumerate(sentences) for _, ids in s.running]:
        last = next_logits([number for number, _ in rows], [ids for _, ids in rows])
        # generate() penalises logits when greedy, and log-probabilities with beams.
        scores = iter(last.log_softmax(-1) if options.beams > 1 else last)
        for source, sentence in zip(sources, sentences, strict=True):
            if sentence.running:
                own = [
                    _constrain(next(scores), source, ids, special, options)
                    for _, ids in sentence.running
                ]
                _advance(sentence, torch.stack(own), special, options)
    return [sentence.finished[0][1][1:] if sentence.finished else [] for sentence in sentences]


def step_scores(
    logits: Tensor, source: Ids, ids: list[int], special: SpecialIds, options: SearchOptions
) -> Tensor:
    """Return what a search scores each token with, at every step of one output after its prefix.

    `logits` is [steps, vocabulary], and `ids` has no start id.
    """
    scores = logits.log_softmax(-1) if options.beams > 1 else logits
    steps = range(len(options.opening), len(ids))
    return torch.stack(
        [_constrain(scores[i], source, [special.start, *ids[:i]], special, options) for i in steps]
    )


def _constrain(
    scores: Tensor, source: Ids, ids: list[int], special: SpecialIds, opts: SearchOptions
) -> Tensor:
    made, n, scores = len(ids) - 1 - len(opts.opening), opts.no_repeat_ngram_size, scores.clone()
    if opts.repetition_penalty != 1:
        seen, penalty = scores[ids], opts.repetition_penalty
        scores[ids] = torch.where(seen < 0, seen * penalty, seen / penalty)
    ngrams = [tuple(ids[i : i + n]) for i in range(len(ids) - n + 1)] if n else []
    for word in (*ngrams, *opts.bad_words):
        if len(word) <= len(ids) and tuple(ids[len(ids) - len(word) + 1 :]) == word[:-1]:
            scores[word[-1]] = -math.inf
    if n := opts.encoder_no_repeat_ngram_size:
        for at in range(len(source) - n + 1):
            if n <= len(ids) + 1 and list(source[at : at + n - 1]) == ids[len(ids) - n + 1 :]:
                scores[source[at + n - 1]] = -math.inf
    if made < opts.min_new_tokens:
        scores[list(special.end)] = -math.inf
    first = None if opts.opening else opts.forced_first_id
    for step, forced in (0, first), (opts.max_new_tokens - 1, opts.forced_last_id):
        if made == step and forced is not None:
            scores.fill_(-math.inf)[forced] = 0
    if made == (0 if first is None else 1):
        scores[list(opts.suppressed_first_ids)] = -math.inf
    scores[list(opts.suppressed_ids)] = -math.inf
    return (
        scores.log_softmax(-1).nan_to_num(-math.inf, neginf=-math.inf)
        if opts.renormalize
        else scores
    )


def _advance(sentence: Sentence, scores: Tensor, special: SpecialIds, opts: SearchOptions) -> None:
    parents, sentence.running = sentence.running, []
    length, vocabulary = len(parents[0][1]) - len(opts.opening), scores.shape[1]
    if opts.beams > 1:
        scores = scores + torch.tensor([[total] for total, _ in parents])
    best = scores.flatten().topk(min(scores.numel(), (1 + len(special.end)) * opts.beams))
    for rank, (total, index) in enumerate(zip(*(x.tolist() for x in best), strict=True)):
        if total == -math.inf:
            break
        ids = [*parents[index // vocabulary][1], index % vocabulary]
        if ids[-1] not in special.end and length < opts.max_new_tokens:
            sentence.running.append((total, ids))
        elif rank < opts.beams:
            sentence.finished.append((total / length**opts.length_penalty, ids))
    sentence.finished.sort(key=lambda scored: -scored[0])
    del sentence.finished[opts.beams :], sentence.running[opts.beams :]
    if len(sentence.finished) == opts.beams and not _may_improve(sentence, length, opts):
        sentence.running = []


def _may_improve(sentence: Sentence, length: int, opts: SearchOptions) -> bool:
    if opts.beams == 1 or opts.early_stopping is True or not sentence.running:
        return False
    if opts.early_stopping == "never" and opts.length_penalty > 0:
        length = opts.max_new_tokens
    return bool(sentence.running[0][0] / length**opts.length_penalty > sentence.finished[-1][0])
