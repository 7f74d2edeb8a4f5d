"""From a segment to its result, through as much of the text layer as was asked for."""

import dataclasses
from collections.abc import Callable, Sequence

from seqport.errors import SegmentError, on_line
from seqport.runtime.documents.passage import Reading, translate_passage
from seqport.runtime.documents.pieces import Piece
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Result, Span, Token
from seqport.text.codec import Segment, checked


def translate_segment(
    processor: Processor,
    segment: Segment,
    line: int,
    on_sentence: Callable[[], object] = lambda: None,
    on_token: Callable[[Token], object] | None = None,
) -> Plan[Result]:
    """`on_sentence` may raise, to enforce a limit."""
    stream = Stream(processor, on_token) if on_token else None
    asked = processor.text
    is_text = isinstance(segment, str) and bool(
        segment.strip() or asked.split_sentences or asked.alignment
    )
    if isinstance(segment, str) and is_text and not processor.is_plain:
        result = yield from _translate_text(processor, segment, line, on_sentence, stream)
    elif not isinstance(segment, str) and (
        asked.split_sentences or asked.markup or asked.alignment
    ):
        raise SegmentError(line, "only text can be split, aligned or read as markup")
    else:
        on_sentence()
        source, result = processor.encode(segment, line), Result("", [], 0.0)
        if source.ids:
            [hypotheses] = yield [processor.task(source, stream.follow() if stream else None)]
            result = processor.result(source, hypotheses)
        if stream:
            stream.settle([Piece((0, 0), result.text, result)])
    if stream:
        stream.close()
    return result


def _translate_text(
    processor: Processor,
    segment: str,
    line: int,
    on_sentence: Callable[[], object],
    stream: Stream | None,
) -> Plan[Result]:
    asked = processor.text
    with on_line(line):
        start = _end_of_opening(processor, checked(segment))
        reading, text = Reading(processor, line, segment[:start], on_sentence), segment[start:]
        parsed = None
        if asked.markup or "</" in text:  # its parsers take some milliseconds to import
            from seqport.runtime.documents.markup import parsing, placement

            parsed = (
                parsing.parse(text, asked.markup)
                if asked.markup
                else parsing.paired_tags(processor, text)
            )
    if parsed is None:
        pieces = yield from translate_passage(
            reading, text, lambda _: asked.alignment, stream=stream
        )
        result = _joined(pieces, "".join(piece.text for piece in pieces))
        return (
            dataclasses.replace(result, alignment=_alignment(pieces, start))
            if asked.alignment
            else result
        )
    text, pieces = yield from placement.translate_markup(reading, parsed)
    result = dataclasses.replace(_joined(pieces, text), alternatives=())
    if stream:
        stream.settle([Piece((0, 0), text, result)])
    return result


def _end_of_opening(processor: Processor, segment: str) -> int:
    """A language tag, and tokens such as `<formal>`, that begin a text apply to all of it."""
    end = len(processor.codec.split_tag(segment)[0])
    tokens = (
        ()
        if processor.text.from_strangers or processor.text.markup
        else processor.codec.source.added.find(segment)
    )
    for start, stop, token in tokens:
        if segment[end:start].strip() or not token.is_markup:
            break
        end = max(end, stop)
    return end and end + len(segment[end:]) - len(segment[end:].lstrip())


def _joined(pieces: Sequence[Piece], text: str) -> Result:
    """The score is the sentences' mean. The n-th alternative joins each sentence's n-th."""
    results = [piece.result for piece in pieces if piece.result]
    warnings = [code for piece in pieces for code in piece.warnings]
    warnings += (code for result in results for code in result.warnings)
    others = []
    for n in range(max((len(result.alternatives) for result in results), default=0)):
        nth = (p.result.alternatives[n:] if p.result else () for p in pieces)
        chosen = [
            Piece(p.source, a[0].text, a[0]) if a else _alone(p)
            for p, a in zip(pieces, nth, strict=True)
        ]
        others.append(_joined(chosen, "".join(piece.text for piece in chosen)))
    return Result(
        text=text,
        token_ids=[i for result in results for i in result.token_ids],
        score=sum(result.score for result in results) / max(len(results), 1),
        truncated=any(result.truncated for result in results),
        source_truncated=any(result.source_truncated for result in results),
        divided="divided" in warnings,
        alternatives=tuple(others),
        warnings=tuple(code for code in dict.fromkeys(warnings) if code != "divided"),
    )


def _alone(piece: Piece) -> Piece:
    return dataclasses.replace(
        piece, result=piece.result and dataclasses.replace(piece.result, alternatives=())
    )


def _alignment(pieces: Sequence[Piece], skipped: int) -> tuple[tuple[Span, Span], ...]:
    pairs, at = [], 0
    for piece in pieces:
        whole = [(piece.source, (0, len(piece.text)))] if piece.text.strip() else []
        for (start, end), (first, last) in piece.links.pairs() if piece.links else whole:
            pairs.append(((skipped + start, skipped + end), (at + first, at + last)))
        at += len(piece.text)
    return tuple(dict.fromkeys(pairs))
