import random

import numpy as np
import pytest
import torch
import transformers

from seqport import SearchOptions, SeqportError, Translator
from seqport.model.importers import load_checkpoint
from seqport.model.oracle import ForwardOracle
from seqport.options import ImportOptions
from seqport.runtime.backends.cpu import backend
from tests.support import tiny
from tests.support.searching import naive_beam_search, option_grid, without_end

SOURCES = tiny.sources(7, 90)


@pytest.fixture(scope="module")
def t5(bundles):
    return Translator(bundles("t5"), "cpu", workers=1)


@pytest.fixture(scope="module")
def oracle(tiny_t5):
    return load_checkpoint(str(tiny_t5), ImportOptions()).oracle


def tokens(translator, options, sources=SOURCES):
    return [result.token_ids for result in translator.translate(sources, options)]


def test_the_tiny_model_is_worth_searching(t5):
    greedy = tokens(t5, SearchOptions(max_new_tokens=24))
    assert len({len(ids) for ids in greedy}) >= 3
    assert greedy != tokens(t5, SearchOptions(max_new_tokens=24, beams=4))


@pytest.mark.parametrize("early_stopping", [False, True, "never"])
@pytest.mark.parametrize("length_penalty", [0, 0.6, 1, 2])
@pytest.mark.parametrize("beams", [2, 4, 5])
def test_beams_give_the_tokens_of_generate(t5, oracle, beams, length_penalty, early_stopping):
    options = SearchOptions(
        beams=beams, length_penalty=length_penalty, early_stopping=early_stopping, max_new_tokens=20
    )
    assert tokens(t5, options) == without_end(oracle.generate(SOURCES, options), oracle)


@pytest.mark.parametrize("headroom", [1, 2, 16])
@pytest.mark.parametrize("beams", [1, 3])
def test_the_cache_grows_in_place_and_beyond_its_room(t5, oracle, monkeypatch, beams, headroom):
    monkeypatch.setattr(backend, "_HEADROOM", headroom)
    options = SearchOptions(beams=beams, max_new_tokens=70)
    assert tokens(t5, options) == without_end(oracle.generate(SOURCES, options), oracle)


@pytest.mark.parametrize("ended", range(1, 10))
def test_the_cache_grows_into_less_memory_once_rows_have_ended(t5, oracle, ended):
    options = SearchOptions(max_new_tokens=24)
    expected = without_end(oracle.generate(SOURCES, options), oracle)
    short, *_, long = sorted(range(len(SOURCES)), key=lambda row: len(expected[row]))
    assert len(expected[short]) < 8 < len(expected[long])
    rows = [long] * 2 + [short] * ended
    assert tokens(t5, options, [SOURCES[row] for row in rows]) == [expected[row] for row in rows]


@pytest.mark.parametrize("seed", range(30))
def test_constraints_give_the_tokens_of_generate(t5, oracle, seed):
    options = option_grid(random.Random(seed), tokens(t5, SearchOptions(max_new_tokens=9)), end=1)
    expected = oracle.generate(SOURCES, options)
    assert tokens(t5, options) == without_end(expected, oracle)
    plain = ForwardOracle(lambda s, t, m: oracle.model(s, m, t).logits, oracle.special)
    assert plain.generate(SOURCES[:3], options) == expected[:3]


@pytest.mark.parametrize("beams", [1, 3])
def test_scores_are_those_of_a_naive_search(t5, tiny_t5, beams):
    model = transformers.T5ForConditionalGeneration.from_pretrained(tiny_t5)
    options = SearchOptions(beams=beams, length_penalty=0, max_new_tokens=10)
    for source, result in zip(SOURCES, t5.translate(SOURCES[:4], options), strict=False):

        def log_probs(prefix, source=source):
            logits = model(torch.tensor([source]), decoder_input_ids=torch.tensor([prefix])).logits
            return logits[0, -1].log_softmax(-1).tolist()

        score, ids = naive_beam_search(log_probs, start=0, end=1, beams=beams, limit=10)
        assert result.token_ids == ids
        assert result.score == pytest.approx(score, abs=1e-3)


def test_more_beams_than_tokens(bundles):
    translator, sources = Translator(bundles("ids")), tiny.sources(3, 11)
    origin = translator.manifest.model
    oracle = load_checkpoint(origin.location, origin.hints).oracle
    options = SearchOptions(beams=20, max_new_tokens=5)
    expected = without_end(oracle.generate(sources, options), oracle)
    assert tokens(translator, options, sources) == expected


@pytest.mark.parametrize("beams", [1, 3])
def test_banning_everything_is_an_error(t5, beams):
    with pytest.raises(SeqportError, match="ban every token"):
        t5.translate(SOURCES, beams=beams, suppressed_ids=tuple(range(96)))


def test_a_step_can_be_fed_any_integer_type(t5):
    assert t5.translate([np.array(SOURCES[0], np.int32)]) == t5.translate(SOURCES[:1])
