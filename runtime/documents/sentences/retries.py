"""Trying a sentence again after it has failed a check, and keeping the best attempt."""

from seqport.runtime.documents.pieces import Piece
from seqport.runtime.documents.sentences.passage import Passage
from seqport.runtime.documents.sentences.sentence import (
    Attempt,
    translate_parts,
    translate_sentence,
)
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Span
from seqport.text import splitting
from seqport.text.rules import RULES


def translate_with_retries(passage: Passage, span: Span, attempt: Attempt) -> Plan[list[Piece]]:
    """A stream cannot take its tokens back, and a draw is meant to be what it is."""
    processor = passage.reading.processor
    best = yield from translate_sentence(passage, span, attempt)
    if passage.stream or processor.options.sample:
        return best
    attempt, retries = attempt._replace(is_retry=True), 0
    for remedy, warnings in RULES["retries"].items():
        faults, parts, beams = _faults(best), [span], 1
        if faults.isdisjoint(warnings):
            continue
        if remedy == "numbers":
            numbers = frozenset(number for piece in best for number in piece.changed_numbers)
            attempt = attempt._replace(numbers=numbers)
        elif remedy == "beams":
            beams = RULES["checks"]["retryBeams"]
            if beams <= processor.options.beams:
                continue
        else:
            parts = splitting.halves(passage.mask, span, ["longClauseEnd"])
            has_prefix = attempt.has_prefix and processor.options.target_prefix
            if not (parts and processor.splits) or has_prefix or "divided" in faults:
                continue
        pieces = yield from translate_parts(passage, span, parts, attempt._replace(beams=beams))
        retries += 1
        if len(_faults(pieces)) < len(faults):
            best = pieces
    best[0].retries = retries
    return best


def _faults(pieces: list[Piece]) -> set[str]:
    """An unknown character is no reason to prefer another attempt, but every other warning is."""
    faults = {code for piece in pieces for code in piece.warnings}
    for result in filter(None, (piece.result for piece in pieces)):
        if result.truncated or "empty_output" in result.warnings:
            faults.add("incomplete")
    return faults
