import logging
import warnings
from types import SimpleNamespace

from seqport import progress
from seqport.progress import silenced_libraries


def test_libraries_are_silent_inside_the_block_only(capsys, monkeypatch, recwarn):
    names = "transformers.generation", "huggingface_hub", "seqport.pipeline", "application"
    with silenced_libraries():
        warnings.warn("a notice", stacklevel=1)
        for log in map(logging.getLogger, names):  # as a library does when it is imported
            monkeypatch.setattr(log, "handlers", [logging.StreamHandler()])
            monkeypatch.setattr(log, "propagate", False)
            log.critical(log.name)
    logging.getLogger("huggingface_hub").critical("afterwards")
    assert capsys.readouterr().err.split() == ["seqport.pipeline", "application", "afterwards"]
    assert not recwarn


def test_a_log_gets_a_line_now_and_then(monkeypatch):
    lines, seconds = [], iter([0, 5, 16, 20, 31])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    monkeypatch.setattr(progress.log, "info", lambda form, *values: lines.append(form % values))
    with progress.progress_bar(4000, "lines", label="eager") as advance:
        for _ in range(4):
            advance(1000)
    assert lines == [
        "eager: 2,000 of 4,000 lines after 16 s",
        "eager: 4,000 of 4,000 lines after 31 s",
    ]
