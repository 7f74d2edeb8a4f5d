import os

import pytest

from seqport import SeqportError
from seqport.text.lines import MAX_LINE_BYTES, LineReader, read_lines


def lines_of(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    return list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("content", ["é\n\nb\n", "é\n\nb", "\ufeffé\r\n\r\nb\r\n"])
def test_line_ends_and_a_bom_make_no_difference(tmp_path, content):
    assert lines_of(tmp_path, content.encode()) == ["é", "", "b"]


def test_only_a_line_feed_ends_a_line(tmp_path):
    assert lines_of(tmp_path, "a\u2028b\x85c\fd\re\nf".encode()) == ["a\u2028b\x85c\fd\re", "f"]


@pytest.mark.parametrize("count", [2, MAX_LINE_BYTES])
@pytest.mark.parametrize("end", [b"", b"\n", b"c\n", b"c\r\n\n"])
def test_a_file_of_carriage_returns_is_not_taken_for_one_line(tmp_path, count, end):
    with pytest.raises(SeqportError, match="CR alone"):
        lines_of(tmp_path, b"a\r" * count + end)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_named_by_file_and_line(tmp_path, encoding, line):
    with pytest.raises(SeqportError, match=f"text, line {line}: not UTF-8"):
        lines_of(tmp_path, "one\ncafé\n".encode(encoding))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(SeqportError, match="line 2: longer than"):
        lines_of(tmp_path, b"a\n" + b"b" * (MAX_LINE_BYTES + 1))


def test_a_line_is_ready_only_when_it_is_whole():
    reading, writing = os.pipe()
    lines = iter(reader := LineReader(reading, "a pipe"))
    os.set_blocking(reading, False)  # as Node leaves it
    assert not reader.is_ready()
    os.write(writing, "a\né".encode()[:-1])
    assert (reader.is_ready(), next(lines), reader.is_ready()) == (True, "a", False)
    os.write(writing, "é".encode()[-1:])
    os.close(writing)
    assert (reader.is_ready(), list(lines)) == (True, ["é"])
    os.close(reading)
