"""Running text. The text layer joins its wrapped lines, and keeps its layout."""

import re

from seqport.runtime.documents.files.skeleton import Skeleton

# No sentence runs on past a blank line.
_BETWEEN_PARAGRAPHS = re.compile(r"(\n[ \t]*\n)")
# A file with a sentence on each line has no blank ones, and may be far too long for one segment.
_LONG_PARAGRAPH = 20_000  # characters
_AFTER_A_STOP = re.compile(r"(?<=[.!?。！？])(\n)")


def read(source: str, skeleton: Skeleton) -> str:
    parts, line = [], 1
    for paragraph in _BETWEEN_PARAGRAPHS.split(source):
        is_long = len(paragraph) > _LONG_PARAGRAPH
        for text in _AFTER_A_STOP.split(paragraph) if is_long else [paragraph]:
            blank_lines = len(text) - len(text.lstrip("\n"))
            parts.append(skeleton.text(text, f"line {line + blank_lines}"))
            line += text.count("\n")
    return "".join(parts)
