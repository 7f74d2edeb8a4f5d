"""Finding the spans of a text that must come back as they are."""

import bisect
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import regex

from seqport.errors import SeqportError
from seqport.text.codec import Codec
from seqport.text.tokenizers import Tokenizer
from seqport.text.words import LETTER, WORD

# An "ornament" is no part of the grammar, so at the edge of a sentence the model need not see it.
Kind = Literal["copy", "ornament", "word", "term"]

# Each scans a bounded stretch, or begins only where a run of its characters does: time is linear.
_TAIL = r"""(?:[^\s<>"`()\[\]{}　-鿿＀-￯]|\([^\s()]{0,200}\)|\{[^\s{}]{0,200}\})"""
_NOT_LAST = r"""(?<![.,;:!?'’”»*])"""
_SPANS = regex.compile(
    "|".join(
        [
            r"<%[^\n%]{0,200}%>|\[\[[^\[\]\n]{1,200}\]\]|~~~\w*\n(?s:.*?)(?:~~~|\Z)",
            rf"(?<!\w)[A-Za-z]:\\(?:\w[\w()-]{{0,40}}(?: [A-Z(][\w()-]{{0,40}}){{0,4}}\\)+"
            rf"{_TAIL}*{_NOT_LAST}",
            r"```(?s:.*?)(?:```|\Z)|``[^\n]{1,2000}?``|`[^`\n]{1,2000}`",
            rf"(?<![\w.+-])(?:[a-zA-Z][\w+.-]{{1,20}}://|www\.|mailto:){_TAIL}+{_NOT_LAST}",
            r"(?<![\w.+%-])[\w.+%-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,8}",
            rf"(?<![\w/.:<\\])(?:(?:~|\.{{1,2}})?/(?=[\w.])|[A-Za-z]:\\|\\\\)(?!\d+\b){_TAIL}+{_NOT_LAST}",
            r"(?<![\w./\\-])(?:[\w.-]{1,60}[/\\]){1,20}[\w-]{0,60}\.[a-z]\w{0,5}\b",  # src/main.py
            r"(?<![\w.-])[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.(?:com|org|net|io|eu|txt|json|ya?ml|py|js|"
            rf"html?|xml|csv|pdf|md|exe|zip|png|jpe?g|toml|conf|log)\b(?:/{_TAIL}*{_NOT_LAST})?",
            r"(?<!\d)%(?:\d{1,2}\$|\(\w{1,60}\))?[-+#0]?\d{0,3}(?:\.\d{1,3})?(?:hh?|ll?|z)?[sdifuxXeEgGcpr@]",
            r"(?<=\d)%[sd]\b|%%|%\d{1,2}\b|%[A-Z_]{2,60}%|\$[A-Za-z_]\w{1,60}|&(?:\w{2,10}|#x?[0-9a-fA-F]{1,7});",
            r"(?<!\w)[A-Za-z0-9]{0,60}_[A-Za-z0-9]\w*",  # snake_case
            r"\\[nt]|(?<![\w-])--[a-z][\w-]*",  # an escape, or a flag
        ]
    )
)
TAG = regex.compile(
    r"""</?([A-Za-z0-9][\w:.-]{0,60})(?:\s(?:[^<>"]|"[^"<]{0,2000}"){0,2000}+)?/?>"""
)
_EMOJI = regex.compile(
    r"(?:[#*0-9]\ufe0f?\u20e3|(?![©®™‼⁉])[\p{Extended_Pictographic}\p{Regional_Indicator}])"
    r"[\p{Emoji_Modifier}\ufe0f\u200d\U000e0020-\U000e007f]*"
)
# Normalizing these changes the meaning: 10⁶ becomes 106, and 1½ begins with 11.
_MEANINGFUL_FORMS = "<super>", "<sub>", "<fraction>", "<circle>", "<square>", "<font>"
_BEFORE = re.compile(r"(?<![A-Za-z0-9])(?:[A-Z0-9][A-Za-z0-9]*|[a-z]{1,2})\Z")
_AFTER = re.compile(r"[A-Z0-9]{1,30}(?:[.,][0-9]{1,30}){0,9}(?![a-z])")
_LOOKALIKES = {
    **dict.fromkeys("‘’‚‛", "'"),
    **dict.fromkeys("“”„‟", '"'),
    **dict.fromkeys("‐‑–—―−", "-"),
    "…": "...",
}
_LOST: WeakKeyDictionary[Tokenizer, dict[str, bool]] = WeakKeyDictionary()  # by character


class Protected(NamedTuple):
    start: int
    end: int
    text: str  # what the output must hold for it
    kind: Kind = "copy"


class Protector:
    def __init__(self, codec: Codec, patterns: Iterable[str], from_strangers: bool) -> None:
        self._tokenizer, self._from_strangers = codec.source, from_strangers
        self._lost = _LOST.setdefault(codec.source, {})
        self._patterns: list[Any] = [*map(_compiled, patterns), _SPANS]

    def find(self, text: str) -> list[Protected]:
        """List the spans in order. Those that overlap are joined."""
        trusted = 0 if self._from_strangers else None
        tokens = {(start, end) for start, end, _ in self._tokenizer.added.find(text, trusted)}
        found: list[tuple[int, int, Kind]] = [(*span, "copy") for span in _in_braces(text)]
        for pattern in self._patterns:
            found += ((m.start(), m.end(), "copy") for m in pattern.finditer(text) if m[0])
        for ornaments in TAG, _EMOJI:
            found += ((*match.span(), "ornament") for match in ornaments.finditer(text))
        covered = merged(text, found)
        for start, end in self._unspellable(text):
            place = bisect.bisect_right(covered, start, key=lambda span: span.start)
            if not place or covered[place - 1].end < end:
                found.append((*with_what_touches(text, start, end), "word"))
        own = bytearray(len(text) if tokens else 0)  # the model's added tokens are its to read
        for start, end in tokens:
            own[start:end] = b"\1" * (end - start)
        return merged(text, (each for each in found if not own or 0 in own[each[0] : each[1]]))

    def respelled(self, character: str) -> str:
        """Give the model a plain quote or dash in place of one that it lacks."""
        is_lost = character in _LOOKALIKES and self._loses(character)
        return _LOOKALIKES[character] if is_lost else character

    def _unspellable(self, text: str) -> Iterator[tuple[int, int]]:
        if self._tokenizer.vocabulary.kind == "words":
            yield from (
                m.span() for m in re.finditer(r"\S+", text) if _is_lost(self._tokenizer, m[0])
            )
            return
        doubtful = set(filter(self._loses, set(text) - _LOOKALIKES.keys()))
        for word in WORD.finditer(text) if doubtful else ():
            if word[0] in doubtful or (
                not doubtful.isdisjoint(word[0]) and _is_lost(self._tokenizer, word[0])
            ):
                yield word.span()

    def _loses(self, character: str) -> bool:
        if character not in self._lost:
            self._lost[character] = _is_lost(self._tokenizer, character)
        return self._lost[character]


def merged(text: str, found: Iterable[tuple[int, int, Kind]]) -> list[Protected]:
    spans: list[tuple[int, int, Kind]] = []
    for start, end, kind in sorted(found, key=lambda each: (each[0], -each[1], each[2])):
        if spans and (start < spans[-1][1] or (start == spans[-1][1] and kind == spans[-1][2])):
            spans[-1] = spans[-1][0], max(end, spans[-1][1]), spans[-1][2]
        else:
            spans.append((start, end, kind))
    return [Protected(start, end, text[start:end], kind) for start, end, kind in spans]


def with_what_touches(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a symbol over a number, a name or a unit that it is written against: ¥600, Acme™."""
    before, after = _BEFORE.search(text[max(start - 30, 0) : start]), _AFTER.match(text, end)
    return start - len(before[0] if before else ""), after.end() if after else end


def is_prose(span: Protected) -> bool:
    """Tell whether braces hold words to translate, as the branches of an ICU plural do."""
    return span.text.startswith("{") and bool(
        re.search(r"[^\W\d]{2} [^\W\d]+ [^\W\d]{2}|# \w", span.text)
    )


def is_ordinary_word(span: Protected) -> bool:
    """A name, a unit or a symbol is meant to be copied. This is only copied for want of better."""
    return span.kind == "word" and len(LETTER.findall(span.text)) > 2 and not span.text[0].isupper()


def _is_lost(tokenizer: Tokenizer, text: str) -> bool:
    """Tell whether the model would see less than `text` says, or something else."""
    if text.isspace() or all(unicodedata.category(c) == "Cf" for c in text):
        return False
    try:
        ids = tokenizer.encode(text, trusted=0)
    except SeqportError:  # a word list without an unknown id
        return True
    read = tokenizer.decode(ids)
    changed = (
        c
        for c in set(text)
        if c not in read and unicodedata.decomposition(c).startswith(_MEANINGFUL_FORMS)
    )
    return tokenizer.vocabulary.unknown_id in ids or not read.strip() or any(changed)


def _in_braces(text: str) -> Iterator[tuple[int, int]]:
    """Yield `{name}`, `${x}`, and ICU's nested `{n, plural, one {# file} other {# files}}`."""
    opened = []
    for match in re.finditer("[{}]", text):
        if match[0] == "{":
            opened.append(
                match.start() - (text[match.start() - 1 : match.start()] in ("$", "%", "#"))
            )
        elif opened:
            yield opened.pop(), match.end()


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise SeqportError(
            f"protect: {pattern!r:.60} is not a regular expression ({error})"
        ) from None
