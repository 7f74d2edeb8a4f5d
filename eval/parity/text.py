"""The tokenizer stage: the bundle's ids and text against those of the checkpoint's own library."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

from seqport.arrays import Ids
from seqport.eval.reports.report import Check
from seqport.model.oracle import LibraryText
from seqport.text.codec import Codec, Source
from seqport.text.tokenizers import cleaned_up

Line = tuple[str, Source, Ids]  # a text, its ids in the bundle, and the eager model's output


def check_text(
    ours: Codec, files: Codec, library: LibraryText | None, lines: Iterable[Line]
) -> Check:
    """`files` is built from the checkpoint's vocabularies, and not from the bundle's copies."""
    for name, value in dataclasses.asdict(files.special).items():
        if (own := getattr(ours.special, name)) != value:
            return Check("tokenizer", False, f"special id `{name}` is {own}, not {value}")
    if (tags := ours.manifest.languages) and tags.ids.items() - getattr(
        files.manifest.languages, "ids", {}
    ).items():
        return Check("tokenizer", False, "the language tags are not the model's")
    agreed, skipped = 0, defaultdict[str, list[int]](list)
    for text, source, output in lines:
        ids = ours.encode_whole(text)
        theirs = library.tokenize(text) if library and ids else files.encode_whole(text)
        excuse = library.excuse(text, ids, theirs) if library and ids != theirs else None
        # Where the library is excused, the bundle must still hold the checkpoint's vocabulary.
        if ids != (files.encode_whole(text) if excuse else theirs):
            return Check(
                "tokenizer",
                False,
                f"line {source.line} gets other ids than the model's{_advice(ours, files)}",
            )
        written = ours.target.decode(output)
        expected = library.detokenize(output) if library else files.target.decode(output)
        if written.strip() != expected.strip():
            excuse = _excuse_text(written, expected, ours, files.target.decode(output))
            if not excuse:
                reason = f"line {source.line}'s output ids get other text{_advice(ours, files)}"
                return Check("tokenizer", False, reason)
        if excuse:
            skipped[excuse].append(source.line)
        agreed += not excuse
    detail = f"ids and text agree on {agreed:,} lines"
    for kind, numbers in skipped.items():
        detail += f"; {len(numbers):,} skipped for {kind}, first line {numbers[0]}"
    return Check("tokenizer", True, detail)


def _excuse_text(written: str, expected: str, ours: Codec, by_files: str) -> str | None:
    if "\ufffd" in written and written == by_files:
        return "bytes that are not UTF-8"
    if ours.manifest.format_version < 3 and cleaned_up(written).strip() == expected.strip():
        return "a space before punctuation, which this older bundle keeps"
    return None


def _advice(ours: Codec, files: Codec) -> str:
    is_old = ours.manifest.format_version < 3
    differs = ours.manifest.target_vocabulary != files.manifest.target_vocabulary
    return "; this bundle predates added tokens, so export again" if is_old and differs else ""
