"""Tables that read well both in a terminal and in the docs."""

from collections.abc import Iterable, Iterator, Sequence


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The first column is text, and the others are numbers."""
    first, *widths = (max(2, *map(len, column)) for column in zip(header, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in widths)]
    lines = (
        [name.ljust(first), *(cell.rjust(w) for cell, w in zip(cells, widths, strict=True))]
        for name, *cells in (header, rule, *rows)
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def titled(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return f"{title}\n\n{markdown(header, rows)}\n"


def streamed(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """Yield a titled table's lines as its rows arrive. Its columns are not aligned."""
    yield f"{title}\n\n{markdown(header, [])}"
    for row in rows:
        yield f"| {' | '.join(row)} |"
    yield ""
