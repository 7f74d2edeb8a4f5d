import pytest

from seqport import SeqportError
from seqport.bundle.files import replacing_file, replacing_folder
from seqport.text.lines import MAX_LINE_BYTES, read_lines


def lines_of(tmp_path, content):
    (tmp_path / "text").write_bytes(content)
    return list(read_lines(tmp_path / "text"))


@pytest.mark.parametrize("content", ["é\n\nb\n", "é\n\nb", "\ufeffé\r\n\r\nb\r\n"])
def test_line_ends_and_a_bom_make_no_difference(tmp_path, content):
    assert lines_of(tmp_path, content.encode()) == ["é", "", "b"]


def test_only_a_line_feed_ends_a_line(tmp_path):
    assert lines_of(tmp_path, "a\u2028b\x85c\fd\re\n".encode()) == ["a\u2028b\x85c\fd\re"]


@pytest.mark.parametrize("count", [2, MAX_LINE_BYTES])
def test_a_file_of_carriage_returns_is_not_taken_for_one_line(tmp_path, count):
    with pytest.raises(SeqportError, match="CR alone"):
        lines_of(tmp_path, b"a\r" * count)


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1), ("utf-16-le", 1)])
def test_another_encoding_is_named_by_file_and_line(tmp_path, encoding, line):
    with pytest.raises(SeqportError, match=f"text, line {line}: not UTF-8"):
        lines_of(tmp_path, "one\ncafé\n".encode(encoding))


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(SeqportError, match="line 2: longer than"):
        lines_of(tmp_path, b"a\n" + b"b" * (MAX_LINE_BYTES + 1))


@pytest.mark.parametrize("replacing", [replacing_file, replacing_folder])
def test_a_failed_write_leaves_the_old_content_and_no_litter(tmp_path, replacing):
    (tmp_path / "folder").mkdir()
    old = tmp_path / "folder/old"
    old.write_text("kept")
    target = old if replacing is replacing_file else old.parent
    with pytest.raises(KeyboardInterrupt), replacing(target):
        raise KeyboardInterrupt
    assert sorted(tmp_path.rglob("*")) == [old.parent, old]
    assert old.read_text() == "kept"


def test_a_file_is_replaced_through_its_link_with_its_mode(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing_file(tmp_path / "link") as stream:
        stream.write("new")
    assert (tmp_path / "real").read_text() == "new"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
