"""The streamed formats, in which each line of the input gives one line of the output."""

import dataclasses
import json
from dataclasses import dataclass
from typing import NamedTuple, Self

from seqport.errors import SegmentError, SeqportError, on_line
from seqport.runtime.documents.document import translate_segment
from seqport.runtime.documents.files import json_strings
from seqport.runtime.documents.files.json_strings import Pairs, String
from seqport.runtime.documents.processor import Processor
from seqport.runtime.jobs import Plan
from seqport.runtime.results import Result
from seqport.text.codec import checked
from seqport.text.lines import one_line

_DETAILS = "seqport"  # the key that a record gains with `--format jsonl`


class Row(NamedTuple):
    """What a job keeps of one segment's result."""

    text: str
    warnings: tuple[str, ...] = ()  # as in `Result.all_warnings`
    source_truncated: bool = False

    @classmethod
    def of(cls, result: Result, text: str) -> Self:
        return cls(text, result.all_warnings, result.source_truncated)


@dataclass(frozen=True)
class Rows:
    processor: Processor
    field: str | None  # of a JSON Lines record; None for plain lines
    has_details: bool  # ids, scores and warnings

    def __post_init__(self) -> None:
        if not self.has_details and self.processor.options.n_best > 1:
            raise SeqportError("text has one line for each input, so --n-best needs --format jsonl")
        if not self.has_details and self.processor.text.alignment:
            raise SeqportError("--alignment needs --format jsonl")

    def find(self, line: str, number: int) -> String | None:
        """Return a record's field. A blank line, or a field that is null, has no text."""
        if self.field is None or not line.strip():
            return None
        try:
            root, strings = json_strings.parse(line)
        except json.JSONDecodeError as error:
            raise SegmentError(
                number, f"not JSON ({error.msg}, at character {error.colno})"
            ) from None
        except SeqportError as error:
            raise SegmentError(number, str(error)) from None
        if not isinstance(root, Pairs):
            raise SegmentError(number, "not a JSON object")
        found = [string for string in strings if string.name == self.field]
        if len(found) == 1:
            with on_line(number):
                checked(found[0].text)
            return found[0]
        if found:
            raise SegmentError(number, f"it has the field {self.field!r:.40} more than once")
        if (self.field, None) in root:
            return None
        others = ", ".join(f"{string.name!r:.30}" for string in strings[:8])
        advice = f"; give --input-field as one of {others}" if others else ""
        raise SegmentError(number, f"it has no string in the field {self.field!r:.40}{advice}")

    def translate(self, line: str, number: int) -> Plan[Row]:
        if self.field is None:
            result = yield from translate_segment(self.processor, line, number)
            if self.has_details:
                return Row.of(result, json_strings.dumps(dataclasses.asdict(result)))
            return Row.of(result, one_line(result.text))
        if (string := self.find(line, number)) is None:
            return Row(line)
        result = yield from translate_segment(self.processor, string.text, number)
        record = line[: string.start] + json_strings.dumps(result.text) + line[string.end :]
        if self.has_details:
            details = json_strings.dumps(dataclasses.asdict(result))
            record = f'{record.rstrip().removesuffix("}")}, "{_DETAILS}": {details}}}'
        return Row.of(result, record)
