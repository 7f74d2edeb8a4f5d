"""Turning a segment into source ids: the prefix, the tokenizer, the markers and the limits."""

import copy
import itertools
import operator
from pathlib import Path
from typing import Any, NamedTuple

from seqport.arrays import Ids
from seqport.bundle.manifest import Languages, Manifest, unknown_language
from seqport.errors import SeqportError, on_line
from seqport.options import SearchOptions, Truncation
from seqport.text.checks import UNMEASURED, Checker
from seqport.text.languages import closest
from seqport.text.lines import MAX_LINE_BYTES
from seqport.text.tokenizers import Files, open_tokenizer

Segment = str | Ids
_LONGEST_TAG = 40  # characters


class Source(NamedTuple):
    ids: list[int]  # empty for a blank segment
    truncated: bool = False
    line: int = 1


class Codec:
    def __init__(self, files: Files, manifest: Manifest, folder: Path = Path()) -> None:
        self.manifest, self.special = manifest, manifest.special_ids
        self._from_strangers = False
        self._needs_tag = False  # a text must then begin with its target's
        self._untagged_sources = *filter(None, [manifest.source_lang]), *manifest.source_langs
        self.source = self.target = open_tokenizer(files, manifest.source_vocabulary, folder)
        if manifest.target_vocabulary != manifest.source_vocabulary:
            self.target = open_tokenizer(files, manifest.target_vocabulary, folder)

    def for_languages(self, options: SearchOptions) -> tuple["Codec", SearchOptions]:
        """Return a codec and options for the languages in `options`, or else the bundle's."""
        manifest, languages = self.manifest, self.manifest.languages
        source = options.source_lang or manifest.source_lang
        target = options.target_lang or manifest.target_lang
        from_any = languages is not None and languages.source_tag != "none"
        if manifest.source_langs and source and not closest(source, self._untagged_sources):
            raise unknown_language(source, manifest.source_langs)
        for side, asked, own, free in (
            ("source", source, manifest.source_lang, from_any or manifest.source_langs),
            ("target", target, manifest.target_lang, languages is not None),
        ):
            if asked != own and not free and not closest(str(asked), filter(None, [own])):
                raise SeqportError(f"this bundle's {side} language is fixed ({own or 'unnamed'})")
            if from_any and not asked:
                raise SeqportError(f"this bundle is multilingual; give --{side}-lang")
        if languages is None:
            return self, options
        codec = copy.copy(self)
        source, target = self.own_languages(options)
        codec._needs_tag = target is None
        codec.special, options = manifest.special_ids.tagged(options, languages, source, target)
        return codec, options

    def own_languages(self, options: SearchOptions) -> tuple[str | None, str | None]:
        """Return the source and the target that `options` choose, as the model spells them."""
        manifest, languages = self.manifest, self.manifest.languages
        source, target = manifest.source_lang, manifest.target_lang
        if languages and languages.source_tag != "none":
            source = own_code(options.source_lang or source, languages)
        elif manifest.source_langs and options.source_lang:
            source = closest(options.source_lang, self._untagged_sources)
        if languages:
            target = own_code(options.target_lang or target, languages)
        return source, target

    def checker(self, languages: tuple[str | None, str | None]) -> Checker:
        """What is usual was measured between the bundle's default languages only."""
        is_measured = languages == self.own_languages(self.manifest.search)
        usual = self.manifest.usual if is_measured else None
        return Checker(
            usual or UNMEASURED, languages, lambda word: len(self.source.encode(word)) == 1
        )

    def for_strangers(self) -> "Codec":
        """Return a codec to which tags and tokens of markup in a source are only text."""
        codec = copy.copy(self)
        codec._from_strangers = True
        return codec

    def encode_target(self, segment: Segment, line: int = 1) -> list[int]:
        """Encode a translation, without start, end or forced first ids."""
        with on_line(line):
            ids = (
                self.target.encode(checked(segment))
                if isinstance(segment, str)
                else _from_ids(segment)
            )
            _require_within(ids, self.manifest.target_vocabulary.size)
            return ids

    def encode(self, segment: Segment, line: int = 1, truncate: Truncation = False) -> Source:
        """Text gets the prefix and the markers. Ids are taken as the whole source."""
        with on_line(line):
            ids = self.encode_whole(segment) if isinstance(segment, str) else _from_ids(segment)
            if self._needs_tag and ids and isinstance(segment, str):
                self._require_tag(segment)
            return self._fit(ids, truncate, line)

    def split_tag(self, text: str) -> tuple[str, str]:
        """Where the target's tag is an input, a text may begin with it: `>>fra<<`, or `<2fr>`."""
        languages = self.manifest.languages
        if languages and languages.target_tag == "source" and not self._from_strangers:
            opening, closing = languages.tag_marks
            end = text.find(closing, len(opening), _LONGEST_TAG)
            if text.startswith(opening) and end >= 0:
                return text[: end + len(closing)], text[end + len(closing) :]
        return "", text

    def language_of(self, tag: str) -> str:
        assert self.manifest.languages is not None
        opening, closing = self.manifest.languages.tag_marks
        return tag.removeprefix(opening).removesuffix(closing)

    def encode_whole(self, text: str) -> list[int]:
        """Encode a text as a source, however long it is."""
        (tag, text), languages = self.split_tag(checked(text)), self.manifest.languages
        before, prefix = self.special.before_source, self.manifest.prefix
        if tag and languages:
            before = languages.source_opening(self.language_of(tag))
        if not text.strip() or not (body := self._encode_after("", text)):
            return []
        body = self._encode_after(prefix, text) if prefix else body
        return [*before, *body, *self.special.after_source]

    def _require_tag(self, text: str) -> None:
        if (languages := self.manifest.languages) and not self.split_tag(text)[0]:
            example = min(languages.ids).join(languages.tag_marks)
            raise SeqportError(
                "this bundle is multilingual; give --target-lang, or begin the text with a tag "
                f"such as {example}"
            )

    def _encode_after(self, prefix: str, text: str) -> list[int]:
        return self.source.encode(prefix + text, len(prefix) if self._from_strangers else None)

    def _fit(self, ids: list[int], truncate: Truncation, line: int) -> Source:
        manifest, limit = self.manifest, self.manifest.limits.source_tokens
        _require_within(ids, manifest.source_vocabulary.size)
        if ids.count(manifest.special_ids.pad) == len(ids):  # type: ignore[arg-type]
            return Source([], line=line)
        if len(ids) <= limit:
            return Source(ids, line=line)
        if not truncate:
            raise SeqportError(
                f"{len(ids)} tokens, over this bundle's limit of {limit}; split it, or truncate"
            )
        closing = len(self.special.after_source)
        opening = min(self._opening_length(ids), limit - closing)
        room = limit - opening - closing
        head = opening + {"start": 0, "middle": room // 2}.get(str(truncate), room)
        return Source(ids[:head] + ids[len(ids) - (limit - head) :], truncated=True, line=line)

    def _opening_length(self, ids: list[int]) -> int:
        """Count the ids that instruct the model: markers, tags, and the prefix of its task."""
        languages, added = self.manifest.languages, self.source.added.by_id.values()
        markers = {*self.special.before_source, *(token.id for token in added if token.is_markup)}
        if languages:
            markers.update(languages.ids.values(), languages.before_tag)

        def after_markers(start: int) -> int:
            return start + len(list(itertools.takewhile(markers.__contains__, ids[start:])))

        start, prefix = after_markers(0), self.source.encode(self.manifest.prefix)
        same = itertools.takewhile(bool, map(operator.eq, ids[start:], prefix))
        return after_markers(start + len(list(same)))


def own_code(code: str | None, languages: Languages) -> str | None:
    """Return the model's spelling of a code. An unknown one is left for `id_of` to refuse."""
    # A user may write a code as its tag, such as `__de__`.
    return code and (closest(code.strip("_"), languages.ids) or code)


def checked(text: str) -> str:
    try:
        if len(text.encode()) > MAX_LINE_BYTES:
            raise SeqportError(f"longer than {MAX_LINE_BYTES:,} bytes")
    except UnicodeEncodeError:
        raise SeqportError("not valid Unicode") from None
    return text


def _require_within(ids: list[int], size: int) -> None:
    if ids and (min(ids) < 0 or max(ids) >= size):
        raise SeqportError(f"ids must be from 0 to {size - 1}")


def _from_ids(segment: Any) -> list[int]:
    try:
        if not isinstance(segment, bytes):
            return list(map(operator.index, segment))
    except TypeError:
        pass
    raise SeqportError("a segment is a string or a sequence of integer ids")
