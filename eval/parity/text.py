"""The tokenizer stage: the bundle's ids and text against those of the checkpoint's own library."""

import dataclasses
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

import regex

from seqport.arrays import Ids
from seqport.eval.reports.report import Check
from seqport.model.oracle import LibraryText
from seqport.text.codec import Codec, Source
from seqport.text.tokenizers import UNKNOWN

Line = tuple[str, Source, Ids]  # a text, its ids in the bundle, and the eager model's output

# A control or format character but a tab, or a mark's base that SentencePiece takes for a space.
_INVISIBLE = regex.compile(r"(?!\t)[\p{Cc}\p{Cf}]|[\s\u2581\ufffd](?=\p{M})")
_LONG_GRAPHEME = 6  # bytes


def check_text(
    ours: Codec, files: Codec, library: LibraryText | None, lines: Iterable[Line]
) -> Check:
    """`files` is built from the checkpoint's vocabularies, and not from the bundle's copies."""
    for name, value in dataclasses.asdict(files.special).items():
        if (own := getattr(ours.special, name)) != value:
            return Check("tokenizer", False, f"special id `{name}` is {own}, not {value}")
    if not _tags_of(ours).items() <= _tags_of(files).items():
        return Check("tokenizer", False, "the language tags are not the model's")
    agreed, skipped = 0, defaultdict[str, list[int]](list)
    for text, source, output in lines:
        ids, excuse = ours.encode_whole(text), None
        theirs = library.tokenize(text) if library and ids else files.encode_whole(text)
        if ids != theirs:
            # Where the library is excused, the bundle must still hold the checkpoint's vocabulary.
            if library and ids == files.encode_whole(text):
                excuse = _explain_ids(text, ours, library)
            if not excuse:
                reason = f"line {source.line} gets other ids than the model's"
                return Check("tokenizer", False, reason)
        written, by_files = ours.target.decode(output), files.target.decode(output)
        expected = library.detokenize(output) if library else by_files
        if written.strip() != expected.strip():
            if written != by_files or not _differs_only_in_bad_bytes(written, expected):
                return Check("tokenizer", False, f"line {source.line}'s output ids get other text")
            excuse = "bytes that are not UTF-8"
        if excuse:
            skipped[excuse].append(source.line)
        else:
            agreed += 1
    return _verdict(agreed, skipped)


def _verdict(agreed: int, skipped: dict[str, list[int]]) -> Check:
    parts = [f"ids and text agree on {agreed:,} lines"]
    for excuse, numbers in skipped.items():
        parts.append(f"{len(numbers):,} skipped for {excuse}, first line {numbers[0]}")
    passed = agreed >= sum(map(len, skipped.values()))
    if not passed:
        parts.append("most lines were skipped, so the stage proves too little")
    return Check("tokenizer", passed, "; ".join(parts))


def _explain_ids(text: str, ours: Codec, library: LibraryText) -> str | None:
    """A cause explains a difference only if the two sides agree once it is taken out."""
    for cause, rewritten in _without_each_cause(text, library):
        ids, theirs = ours.encode_whole(rewritten), library.tokenize(rewritten)
        if ids == theirs or _is_tie(ids, theirs, ours):
            return cause
    return None


def _without_each_cause(text: str, library: LibraryText) -> Iterator[tuple[str, str]]:
    """Each rewrite keeps the earlier ones, and leaves a word where it takes something out."""
    yield "a tie between two segmentations", text
    for token in library.control_tokens:
        text = text.replace(token, "x")
    yield "a control token as text", text
    text = _INVISIBLE.sub("x", text)
    yield "an invisible character", text
    yield "a character and its mark that are not normalized", regex.sub(r"\X", _composed, text)


def _composed(grapheme: "regex.Match[str]") -> str:
    """Normalize a grapheme if Transformers does so otherwise than SentencePiece.

    It drops the marks from a short one whose first character changes, and takes a long one a
    character at a time, so that nothing in it is composed.
    """
    text, normalized = grapheme[0], partial(unicodedata.normalize, "NFKC")
    is_short = len(text) > 1 and len(text.encode()) < _LONG_GRAPHEME
    if is_short or normalized(text) != "".join(map(normalized, text)):
        return normalized(text)
    return text


def _is_tie(ids: Ids, theirs: Ids, codec: Codec) -> bool:
    """The same pieces spell the same text in another order, as `..` and `...` can."""
    if sorted(ids) != sorted(theirs):
        return False
    moved = {a for a, b in zip(ids, theirs, strict=True) if a != b}
    vocabulary = codec.manifest.source_vocabulary
    markers = {*vocabulary.control_ids, vocabulary.unknown_id, *_tags_of(codec).values()}
    return moved.isdisjoint(markers) and (
        codec.source.decode(ids, keep_special_tokens=True)
        == codec.source.decode(theirs, keep_special_tokens=True)
    )


def _differs_only_in_bad_bytes(written: str, expected: str) -> bool:
    """Libraries drop or mark such bytes in their own ways. Every other word must be there."""
    remaining = iter(expected.split())
    sound = (word for word in written.split() if UNKNOWN not in word)
    return UNKNOWN in written and all(word in remaining for word in sound)


def _tags_of(codec: Codec) -> dict[str, int]:
    return codec.manifest.languages.ids if codec.manifest.languages else {}
