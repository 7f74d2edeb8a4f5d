"""Users' notes in a manifest, such as a name, a licence or a training run."""

from collections.abc import Iterable, Mapping

from seqport.errors import SeqportError

# Every report repeats the notes.
_LONGEST_KEY = 64  # characters
_MOST_BYTES = 2**14


def parse_notes(assignments: Iterable[str]) -> dict[str, str]:
    notes: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise SeqportError(f"--note takes KEY=VALUE, not {assignment!r:.60}")
        if key in notes:
            raise SeqportError(f"the note {key!r:.70} is given twice")
        notes[key] = value
    return checked_notes(notes)


def checked_notes(notes: Mapping[str, str]) -> dict[str, str]:
    """Return a copy of notes that export may record."""
    if not isinstance(notes, Mapping):
        raise SeqportError("notes must be a mapping of strings to strings")
    require_text(notes)
    for key in notes:
        if not key.strip():
            raise SeqportError("a note's key is empty")
        if len(key) > _LONGEST_KEY or "=" in key or key != key.strip() or not key.isprintable():
            raise SeqportError(
                f"a note's key is at most {_LONGEST_KEY} printable characters, "
                f"with no = and no space at either end, unlike {key!r:.70}"
            )
    size = sum(len((key + value).encode()) for key, value in notes.items())
    if size > _MOST_BYTES:
        raise SeqportError(f"the notes take {size:,} bytes, over the limit of {_MOST_BYTES:,}")
    return dict(notes)


def require_text(notes: Mapping[str, str]) -> None:
    """Python turns an argument's invalid bytes into lone surrogates, which UTF-8 cannot hold."""
    for key, value in notes.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise SeqportError(f"the note {key!r:.70} must have strings for its key and value")
        try:
            (key + value).encode()
        except UnicodeEncodeError:
            raise SeqportError(f"the note {key!r:.70} is not UTF-8") from None
