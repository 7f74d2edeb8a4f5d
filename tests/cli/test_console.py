"""The standard streams, as Python opens them on Windows."""

import errno
import io
import sys

import pytest

from seqport.cli import main
from seqport.cli.console import console, show
from seqport.errors import writing


def windows_stream(monkeypatch, name):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\r\n")
    monkeypatch.setattr(sys, name, stream)
    return stream.buffer


def test_results_are_utf_8_with_line_feeds(monkeypatch):
    written = windows_stream(monkeypatch, "stdout")
    with console():
        show("é车")
    assert written.getvalue() == "é车\n".encode()


def test_errors_are_utf_8_with_line_feeds(monkeypatch, tmp_path):
    written = windows_stream(monkeypatch, "stderr")
    assert main(["inspect", str(tmp_path / "é车")]) == 2
    assert "é车: not a bundle".encode() in written.getvalue()
    assert b"\r" not in written.getvalue()


def test_an_invalid_argument_on_windows_is_a_reader_that_left(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(BrokenPipeError), writing("standard output"):
        raise OSError(errno.EINVAL, "Invalid argument")
