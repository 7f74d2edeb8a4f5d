"""SRT and WebVTT: sentences are translated whole, and laid back over the cues that held them."""

import html
import itertools
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import webvtt

from seqport.errors import SeqportError
from seqport.runtime.documents.files import cue_layout
from seqport.runtime.documents.files.skeleton import Skeleton
from seqport.runtime.documents.markup import parsing
from seqport.runtime.documents.markup.parsing import Item

_TIMING = re.compile(r"^[ \t]*\d[\d:.,]*[ \t]*-->.*", re.MULTILINE)
_TAG = r"(?:</?[A-Za-z0-9][^<>\n]*>|\{\\[^{}\n]*\})"  # <i>, <v Ann>, <00:01.500>, {\an8}
# What stands around a turn's words, and stays with its cue.
_OPENING = re.compile(rf"(?:{_TAG}|[\s\-–—♪♫]|>>|&gt;&gt;)*+")
_CLOSING_REVERSED = re.compile(r"(?:>[^<>\n]*/<|[\s♪♫])*+")
_NEW_TURN = re.compile(rf"^(?=[ \t]*(?:{_TAG})*?(?:[-–—♪♫]|>>|&gt;&gt;|<v[ .]))", re.MULTILINE)
_BEGINS_A_SOUND = "[("  # [music]
_LONGEST_PAUSE = 3  # seconds, inside a sentence
_LONGEST_SENTENCE = 300  # characters; automatic captions have no stops


class _Turn(NamedTuple):
    """One speaker's words in one cue, by their place in the file."""

    start: int
    end: int
    line: int
    is_new: bool  # it cannot go on with the sentence before it


def read_srt(source: str, skeleton: Skeleton) -> str:
    return _read(source, skeleton, "srt")


def read_vtt(source: str, skeleton: Skeleton) -> str:
    return _read(source, skeleton, "vtt")


def _read(source: str, skeleton: Skeleton, kind: str) -> str:
    parts, at = [], 0
    for turns in _passages(source, _turns(source, kind)):
        texts = [source[turn.start : turn.end] for turn in turns]
        between = [source[a.end : b.start] for a, b in itertools.pairwise(turns)]
        items = parsing.paired(list(_items(" ".join(texts), kind)))
        escape = parsing.escaped if kind == "vtt" else _without_controls
        template = skeleton.markup(items, turns[0].line, escape, is_html=True)
        finish = partial(cue_layout.lay_out, texts=texts, between=between)
        parts += [source[at : turns[0].start], skeleton.then(template, finish)]
        at = turns[-1].end
    return "".join([*parts, source[at:]])


def _turns(source: str, kind: str) -> Iterator[_Turn]:
    cues, captions = list(_cue_texts(source, kind)), _parse(source, kind)
    if len(cues) != len(captions):
        raise SeqportError(f"only {len(captions):,} of its {len(cues):,} cues can be read")
    line, counted, previous_end = 1, 0, 0.0
    for (start, end), caption in zip(cues, captions, strict=True):
        after_a_pause = caption.start_in_milliseconds / 1000 - previous_end > _LONGEST_PAUSE
        previous_end = caption.end_in_milliseconds / 1000
        for index, text in enumerate(_NEW_TURN.split(source[start:end])):
            first = start + _length(_OPENING, text)
            start += len(text)
            last = start - _length(_CLOSING_REVERSED, text[::-1])
            if first < last:
                first, last = _with_inner_partners(source, start - len(text), first, last, start)
                line, counted = line + source.count("\n", counted, first), first
                is_new = index > 0 or after_a_pause or source[first] in _BEGINS_A_SOUND
                yield _Turn(first, last, line, is_new)


def _length(pattern: re.Pattern[str], text: str) -> int:
    found = pattern.match(text)
    return found.end() if found else 0


def _with_inner_partners(
    source: str, start: int, first: int, last: int, end: int
) -> tuple[int, int]:
    """Take in the tags at a turn's edges if it has others inside, as `<i>Not</i> now` has."""
    if not re.search("</?[A-Za-z]", source[first:last]):
        return first, last
    opening = re.search(r"(?:<(?!v[ .])[A-Za-z][^<>]*>)*\Z", source[start:first])
    closing = re.match(r"(?:</(?!v>)[^<>]*>)*", source[last:end])
    return first - len(opening[0] if opening else ""), last + len(closing[0] if closing else "")


def _parse(source: str, kind: str) -> list[webvtt.Caption]:
    name = "SRT" if kind == "srt" else "WebVTT"
    try:
        parsed = webvtt.from_string(source, format=kind)
    except webvtt.WebVTTError as error:
        line = _first_bad_line(source, error)
        raise SeqportError(f"not {name} (line {line}: {error!s:.80})") from None
    for issue in parsed.parse_issues:
        if not _TIMING.match(issue.lines[-1]):  # a cue may have no text
            raise SeqportError(f"not {name} (line {issue.line} begins no valid cue)")
    return [caption for caption in parsed.captions if "".join(caption.lines).strip()]


def _first_bad_line(source: str, error: Exception) -> int:
    """The library names a timestamp that it refuses, and not its line."""
    stamp = re.search(r"\d+:[\d:.,]+", str(error))
    return source.count("\n", 0, max(source.find(stamp[0]), 0)) + 1 if stamp else 1


def _cue_texts(source: str, kind: str) -> Iterator[tuple[int, int]]:
    """Find where each cue's text lies, since the library gives it in a form of its own."""
    timings = list(_TIMING.finditer(source))
    for timing, end in zip(timings, [*(t.start() for t in timings[1:]), len(source)], strict=False):
        text = source[timing.end() : end]
        if kind == "vtt":
            text = text.partition("\n\n")[0]
        elif end < len(source):
            rest, _, number = text.rstrip().rpartition("\n")
            text = rest if number.strip().isdecimal() else text
        if text.strip():
            yield timing.end(), timing.end() + len(text)


def _passages(source: str, turns: Iterator[_Turn]) -> Iterator[list[_Turn]]:
    """Group the turns that share sentences."""
    passage: list[_Turn] = []
    open_length = 0  # of the sentence that has not ended yet
    for turn in turns:
        if passage and (turn.is_new or not 0 < open_length < _LONGEST_SENTENCE):
            yield passage
            passage, open_length = [], 0
        passage.append(turn)
        text = re.sub(_TAG, "", source[turn.start : turn.end])
        ends = cue_layout.sentence_ends(text)
        open_length = len(text) - ends[-1] if ends else open_length + len(text)
    if passage:
        yield passage


def _items(text: str, kind: str) -> Iterator[Item]:
    """SRT has tags, and no entities."""
    for index, part in enumerate(re.split(f"({_TAG})", text.replace("\n", " "))):
        name = re.match(r"<(/?)([A-Za-z]+)", part) if index % 2 else None
        if index % 2 == 0:
            yield Item("text", part, html.unescape(part) if kind == "vtt" else part)
        elif name:
            yield Item("close" if name[1] else "open", part, name=name[2].lower())
        else:
            yield Item("empty", part)


def _without_controls(text: str) -> str:
    return text.replace("\0", "")
