"""Tables that read well both in a terminal and in the docs."""

from collections.abc import Sequence


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is text, and the others are numbers."""
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        [name.ljust(first), *(cell.rjust(w) for cell, w in zip(cells, widths, strict=True))]
        for name, *cells in (header, rule, *rows)
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
