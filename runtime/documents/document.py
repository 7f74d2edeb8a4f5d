"""From a segment to its result, through as much of the text layer as was asked for."""

import dataclasses
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from seqport.errors import SegmentError, SeqportError, on_line
from seqport.runtime.documents.pieces import Piece, Translation
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.sentences.passage import Reading
from seqport.runtime.documents.sentences.text import translate_text
from seqport.runtime.documents.streaming import Stream
from seqport.runtime.jobs import Plan
from seqport.runtime.results import WARNINGS, Result, Token
from seqport.text.codec import Segment, checked

if TYPE_CHECKING:
    from seqport.runtime.documents.markup.parsing import Parsed

_MAY_HOLD_A_PAIR = re.compile(r"</|\][(\[]|\*|__?(?!\w)|~~")  # of tags, or of Markdown's marks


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
        asked.split_sentences or asked.checks or asked.markup or asked.alignment
    ):
        raise SegmentError(line, "only text can be split, checked, aligned or read as markup")
    else:
        source, result = processor.encode(segment, line), Result("", [], 0.0)
        if source.ids:
            on_sentence()
            [hypotheses] = yield [processor.task(source, stream.follow() if stream else None)]
            result = processor.result(source, hypotheses)
        if stream:
            stream.settle([Piece((0, 0), result.text, result)])
    if stream:
        stream.close(result.warnings)
    return result


def translate_parsed(
    processor: Processor,
    parsed: "Parsed",
    line: int,
    on_sentence: Callable[[], object],
    is_html: bool,
) -> Plan[Result]:
    """Translate markup that a file's reader has parsed."""
    from seqport.runtime.documents.markup import placement

    with on_line(line):
        checked("".join(item.text for item in parsed.items))
        if not processor.can_align and any(item.kind != "text" for item in parsed.items):
            raise SeqportError("this bundle is too old to place tags; export it again")
    reading = Reading(processor, line, "", on_sentence, is_html)
    [best] = yield from placement.translate_markup(reading, parsed)
    return _result(best)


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
        reading = Reading(processor, line, segment[:start], on_sentence, asked.markup == "html")
        text = segment[start:]
        parsed = None
        if asked.markup or _MAY_HOLD_A_PAIR.search(text):  # the parsers take a while to import
            from seqport.runtime.documents.markup import parsing, placement, plain, roles

            parsed = (
                parsing.parse(text, asked.markup) if asked.markup else plain.parse(processor, text)
            )
    if parsed is None:
        pieces = yield from translate_text(reading, text, lambda _: asked.alignment, stream=stream)
        count = 1 + max((len(piece.alternatives) for piece in pieces), default=0)
        outputs = [
            Translation.of([p.nth_best(n) for p in pieces], asked.alignment) for n in range(count)
        ]
    else:
        outputs = yield from placement.translate_markup(
            reading, parsed._replace(items=list(roles.as_read(parsed.items)))
        )
    best, *others = map(_result, outputs)
    result = dataclasses.replace(best, alternatives=tuple(others))
    if asked.alignment:
        links = (((start + a, start + b), target) for (a, b), target in outputs[0].alignment)
        result = dataclasses.replace(result, alignment=tuple(dict.fromkeys(links)))
    if stream and parsed:
        stream.settle([Piece((0, 0), result.text, result)])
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


def _result(translation: Translation) -> Result:
    """The score is the sentences' mean."""
    results = [piece.result for piece in translation.pieces if piece.result]
    warnings = {code for piece in translation.pieces for code in piece.warnings}
    warnings.update(code for result in results for code in result.warnings)
    return Result(
        text=translation.text,
        token_ids=[i for result in results for i in result.token_ids],
        score=sum(result.score for result in results) / max(len(results), 1),
        truncated=any(result.truncated for result in results),
        source_truncated=any(result.source_truncated for result in results),
        divided="divided" in warnings,
        retries=sum(piece.retries for piece in translation.pieces),
        warnings=tuple(code for code in WARNINGS if code in warnings and code != "divided"),
    )
