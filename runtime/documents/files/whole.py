"""A file that is read whole: its segments, and its text with their translations filled in."""

import importlib
import io
from collections.abc import Callable, Sequence
from typing import Self

from seqport.errors import SegmentError, SeqportError
from seqport.runtime.documents.document import translate_parsed, translate_segment
from seqport.runtime.documents.files.formats import READERS, require_small
from seqport.runtime.documents.processor import Processor
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Result

_BOM = "\ufeff"


class WholeFile:
    """Its byte order mark and its kind of line end are kept. `name` is for its errors."""

    def __init__(
        self,
        content: bytes,
        name: str,
        input_format: str,
        languages: tuple[str | None, str | None] = (None, None),
    ) -> None:
        from seqport.runtime.documents.files.skeleton import Skeleton  # slow to import

        require_small(len(content), name)
        source, self._line_end = _decoded(content, name)
        self._name, self._skeleton = name, Skeleton(*languages)
        self._opening = _BOM if source.startswith(_BOM) else ""
        module, _, function = READERS[input_format].partition(":")  # each parser is slow to import
        read = getattr(importlib.import_module(f"{__package__}.{module}"), function or "read")
        try:
            self._template: str = read(source.removeprefix(_BOM), self._skeleton)
        except SeqportError as error:
            raise SeqportError(f"{name}: {error}") from None

    @classmethod
    def for_processor(
        cls, content: bytes, name: str, input_format: str, processor: Processor
    ) -> Self:
        manifest, text, options = processor.codec.manifest, processor.text, processor.options
        for flag, is_given in (
            ("--raw", text.raw),
            ("--alignment", text.alignment),
            ("--n-best", options.n_best > 1),
            ("--target-prefix", bool(options.target_prefix)),
        ):
            if is_given:
                raise SeqportError(
                    f"{flag} cannot be used with {input_format} input; see --input-format lines"
                )
        source_lang = options.source_lang or manifest.source_lang
        return cls(
            content, name, input_format, (source_lang, options.target_lang or manifest.target_lang)
        )

    def __len__(self) -> int:
        return len(self._skeleton.units)

    def place(self, index: int) -> str:
        return self._skeleton.units[index].place

    def text(self, index: int) -> str:
        """Return a segment without its tags."""
        content = self._skeleton.units[index].content
        return content if isinstance(content, str) else "".join(i.text for i in content.items)

    def translate(
        self, processor: Processor, index: int, on_sentence: Callable[[], object] = lambda: None
    ) -> Plan[Result]:
        place, content, is_html = self._skeleton.units[index]
        try:
            if isinstance(content, str):
                return (yield from translate_segment(processor, content, index + 1, on_sentence))
            return (
                yield from translate_parsed(processor, content, index + 1, on_sentence, is_html)
            )
        except SegmentError as error:
            raise SeqportError(f"{self._name}, {place}: {error.reason}") from None

    def filled(self, translations: Sequence[str]) -> str:
        text = self._skeleton.fill(self._template, translations)
        return self._opening + text.replace("\n", self._line_end)


def _decoded(content: bytes, name: str) -> tuple[str, str]:
    """Return the text with LF, and the line end that the file has."""
    stream = io.TextIOWrapper(io.BytesIO(content), "utf-8")
    try:
        text = stream.read()
        line = text.count("\n", 0, text.index("\0")) + 1 if "\0" in text else None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
    if line:
        raise SeqportError(f"{name}, line {line}: not UTF-8 text; save the file as UTF-8")
    return text, stream.newlines if isinstance(stream.newlines, str) else "\n"
