"""gettext's PO files and templates: each empty `msgstr` is filled, and marked as fuzzy.

Babel reads the entries. Only their `msgstr` and flags are written, so all else stays as typed.
"""

import contextlib
import re
from collections.abc import Iterator
from functools import partial

from babel import UnknownLocaleError
from babel.messages import Catalog, Message
from babel.messages.plurals import get_plural
from babel.messages.pofile import PoFileError, PoFileParser, escape

from seqport.errors import SeqportError
from seqport.runtime.documents.files import printf
from seqport.runtime.documents.files.messages import message
from seqport.runtime.documents.files.skeleton import Skeleton

# Babel would read a string that lacks a quote as if its last character were one.
_SOUND_LINE = re.compile(r'\s*+(?:#.*|(?:msg\w+(?:\[\d\])?\s+)?"(?:[^"\\]|\\.)*+")?\s*')
_KEYWORD_AND_SPACE = re.compile(r"^\s*(msg\S+)\s+")
_PRINTF_FLAG = re.compile(r"[,\s](?:c|objc|python|php|perl|javascript|ruby|lua|awk)-format\b")
_NUMERIC_ESCAPE = re.compile(r"(?<!\\)\\(?:[0-7]{1,3}|x[0-9a-fA-F]+)")  # Babel leaves it as text
_MOST_FORMS = 10
_NOT_MESSAGES = "", "translator-credits"  # the header, and GNOME's place for names


class _Entries(Catalog):
    """A plain list. A catalogue would merge entries, and reject a template's header."""

    num_plurals = _MOST_FORMS

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[Message] = []

    def __setitem__(self, key: object, entry: Message) -> None:
        self.entries.append(entry)


def read(source: str, skeleton: Skeleton) -> str:
    lines = source.split("\n")
    entries = _parse(lines)
    header = next((e for e in entries if not e.id and e.context is None), None)
    missing = [
        entry for entry in entries if entry.id not in _NOT_MESSAGES and not _is_translated(entry)
    ]
    edited = list(map("{}\n".format, lines[:-1])) + lines[-1:]
    if not missing:
        return source
    fields = _updated_header(str(header.string) if header else "", skeleton)
    forms = _plural_forms(fields)
    for entry in missing:
        _translate(entry, forms, lines, edited, skeleton)
    written = "\n".join(['msgstr ""', *map(escape, fields.splitlines(keepends=True))])
    if header is None:
        edited.insert(0, f'msgid ""\n{written}\n\n')
    elif fields != header.string:
        _replace_msgstr(header, written, lines, edited)
    return "".join(edited)


def _parse(lines: list[str]) -> list[Message]:
    for number, line in enumerate(lines, 1):
        if not _SOUND_LINE.fullmatch(line):
            raise SeqportError(f"not a PO file (line {number} is no comment or quoted string)")
    catalog = _Entries()
    # A comment ends an entry, and says nothing else that Babel is needed for.
    plain = ("#" if x.lstrip()[:1] == "#" else _KEYWORD_AND_SPACE.sub(r"\1 ", x) for x in lines)
    try:
        PoFileParser(catalog, abort_invalid=True).parse(plain)
    except PoFileError as error:
        reason = str(error).rpartition(" on ")[0]
        raise SeqportError(f"not a PO file (line {error.lineno + 1}: {reason:.80})") from None
    return [entry for entry in catalog.entries if "msgid" in lines[int(entry.lineno or 1) - 1]]


def _is_translated(entry: Message) -> bool:
    """One that is fuzzy, or lacks some of its plural forms, is somebody's work all the same."""
    return any(entry.string) if entry.pluralizable and entry.string else bool(entry.string)


def _updated_header(text: str, skeleton: Skeleton) -> str:
    """A template has no charset, language or plural rule yet."""
    fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*)", text, re.MULTILINE))
    changes = {}
    if not re.search(r"charset=utf-?8", fields.get("Content-Type", ""), re.IGNORECASE):
        changes["Content-Type"] = "text/plain; charset=UTF-8"
    if skeleton.needs_language(fields.get("Language", "").strip()):
        changes["Language"] = str(skeleton.target_tag).replace("-", "_")
    rule = fields.get("Plural-Forms", "")
    if "Language" in changes or not re.search(r"nplurals\s*=\s*[1-9]\b", rule):
        with contextlib.suppress(UnknownLocaleError, ValueError):
            locale = (skeleton.target_tag or "en").partition("-")[0]
            changes["Plural-Forms"] = get_plural(locale).plural_forms
    for name, value in changes.items():
        text, count = re.subn(f"^{name}:.*", f"{name}: {value}", text, flags=re.MULTILINE)
        if not count:
            text = "\n".join([*text.splitlines(), f"{name}: {value}\n"])
    return text


def _plural_forms(header: str) -> list[bool]:
    """Tell for each form whether it is the singular. Arabic's first is for a count of 0."""
    stated = re.search(r"nplurals\s*=\s*([1-9])", header)
    count = int(stated[1]) if stated else 2
    singular = 1 if re.search(r"plural\s*=[\s(]*n\s*==\s*0\s*\?", header) else 0
    return [count > 1 and form == singular for form in range(count)]


def _translate(
    entry: Message, forms: list[bool], lines: list[str], edited: list[str], skeleton: Skeleton
) -> None:
    first = int(entry.lineno or 1) - 1
    preamble = list(_preamble(first, lines))
    flags = [i for i in preamble if lines[i].lstrip().startswith("#,")]
    is_format = any(_PRINTF_FLAG.search(lines[i]) for i in flags)

    def string(text: str) -> str:
        finish = partial(_spelled, source=text, is_format=is_format)
        return skeleton.then(message(text, f"line {first + 1}", skeleton), finish)

    if isinstance(entry.id, str):
        written = f"msgstr {string(entry.id)}"
    else:
        plural = string(entry.id[1])
        strings = [string(entry.id[0]) if is_singular else plural for is_singular in forms]
        written = "\n".join(f"msgstr[{i}] {each}" for i, each in enumerate(strings))
    _replace_msgstr(entry, written, lines, edited)
    if flags and not any("fuzzy" in lines[i] for i in flags):
        edited[flags[0]] = edited[flags[0]].replace("#,", "#, fuzzy,", 1)
    elif not flags:  # they come after the comments, and before a previous msgid or a context
        at = min(i for i in (first, *preamble) if not re.match(r"\s*#(?!\|)", lines[i]))
        edited[at] = f"#, fuzzy\n{edited[at]}"


def _preamble(first: int, lines: list[str]) -> Iterator[int]:
    """Yield the indices of the context and the comments above a `msgid`, nearest first."""
    at = first - 1
    while at >= 0 and lines[at].lstrip().startswith('"'):
        at -= 1
    if at >= 0 and lines[at].lstrip().startswith("msgctxt"):
        yield from range(first - 1, at - 1, -1)
        first = at
    for at in range(first - 1, -1, -1):
        line = lines[at].lstrip()
        if line and (line[0] != "#" or line.startswith("#~")):
            return
        if line:
            yield at


def _replace_msgstr(entry: Message, written: str, lines: list[str], edited: list[str]) -> None:
    start = int(entry.lineno or 1)
    while not lines[start].lstrip().startswith("msgstr"):
        start += 1
    edited[start] = f"{written}\n"
    for at in range(start + 1, len(lines)):
        if lines[at].lstrip().startswith(('"', "msgstr")):
            edited[at] = ""
        elif lines[at].strip():
            break


def _spelled(translation: str, source: str, is_format: bool) -> str:
    spelled = escape(printf.with_strays_doubled(translation, source) if is_format else translation)
    for code in set(_NUMERIC_ESCAPE.findall(source)):
        spelled = spelled.replace(f"\\{code}", code)
    return spelled
