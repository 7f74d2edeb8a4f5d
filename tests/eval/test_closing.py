"""The gate and `compare` close the translators that they open, and no others."""

import pytest

from seqport import SeqportError, Translator
from seqport.eval import compare, evaluate
from tests.support.paths import REFERENCES, SAMPLE

RUNS = {
    "evaluate": lambda bundle, sources: evaluate(bundle, sources, [REFERENCES[:8]], eager=False),
    "compare": lambda bundle, sources: compare(REFERENCES[:8], bundle, sources, [REFERENCES[:8]]),
}


@pytest.mark.parametrize("name", RUNS)
def test_only_its_own_translator_is_closed_even_on_failure(bundle, translator, monkeypatch, name):
    closed, close = [], Translator.close
    monkeypatch.setattr(Translator, "close", lambda self: (closed.append(self), close(self)))
    RUNS[name](translator, SAMPLE[:8])
    assert not closed
    RUNS[name](bundle, SAMPLE[:8])
    assert len(closed) == 1
    with pytest.raises(SeqportError, match="line 8"):
        RUNS[name](bundle, [*SAMPLE[:7], "a" * (2**20 + 1)])
    assert len(closed) == 2
