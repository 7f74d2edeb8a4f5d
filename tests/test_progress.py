import logging
import warnings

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
