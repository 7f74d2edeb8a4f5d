"""What stands between a user's segment and the graphs: prefix, tokenizer, markers and limits."""

import operator
from pathlib import Path
from typing import NamedTuple

from seqport.errors import SegmentError, SeqportError
from seqport.manifest import Manifest
from seqport.padding import Ids
from seqport.text import MAX_LINE_BYTES
from seqport.tokenizers import open_tokenizer

Segment = str | Ids


class Source(NamedTuple):
    ids: list[int]  # empty for a blank segment
    truncated: bool = False


class Codec:
    def __init__(self, bundle: Path, manifest: Manifest) -> None:
        self.manifest = manifest
        self.source = self.target = open_tokenizer(bundle, manifest.source_vocabulary)
        if manifest.target_vocabulary != manifest.source_vocabulary:
            self.target = open_tokenizer(bundle, manifest.target_vocabulary)

    def encode(self, segment: Segment, line: int = 1, truncate: bool = False) -> Source:
        """Text gets the prefix and the markers. Ids are taken as the whole source."""
        try:
            ids = self._from_text(segment) if isinstance(segment, str) else _from_ids(segment)
            return self._fit(ids, truncate) if ids else Source([])
        except SeqportError as error:
            raise SegmentError(line, str(error)) from None

    def _from_text(self, text: str) -> list[int]:
        try:
            if len(text.encode()) > MAX_LINE_BYTES:
                raise SeqportError(f"longer than {MAX_LINE_BYTES:,} bytes")
        except UnicodeEncodeError:
            raise SeqportError("not valid Unicode") from None
        if not text.strip():
            return []
        special = self.manifest.special_ids
        body = self.source.encode(self.manifest.prefix + text)
        return [*special.before_source, *body, *special.after_source]

    def _fit(self, ids: list[int], truncate: bool) -> Source:
        manifest, limit = self.manifest, self.manifest.limits.source_tokens
        if min(ids) < 0 or max(ids) >= manifest.source_vocabulary.size:
            raise SeqportError(f"ids must be from 0 to {manifest.source_vocabulary.size - 1}")
        if ids.count(manifest.special_ids.pad) == len(ids):  # type: ignore[arg-type]
            return Source([])
        if len(ids) <= limit:
            return Source(ids)
        if not truncate:
            raise SeqportError(
                f"{len(ids)} tokens, over this bundle's limit of {limit}; split it, or truncate"
            )
        closing = len(manifest.special_ids.after_source)
        return Source(ids[: limit - closing] + ids[len(ids) - closing :], truncated=True)


def _from_ids(segment: Ids) -> list[int]:
    try:
        if not isinstance(segment, bytes):
            return [operator.index(token) for token in segment]
    except TypeError:
        pass
    raise SeqportError("a segment is a string or a sequence of integer ids")
