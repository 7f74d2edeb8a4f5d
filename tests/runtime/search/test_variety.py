"""N-best lists, prefixes, sampling, streaming and scoring."""

import json
import threading
from collections import Counter

import numpy as np
import pytest
import torch
import transformers

from seqport import SeqportError, Translator
from seqport.runtime.backends import graphs
from tests.support import tiny
from tests.support.paths import SAMPLE

SOURCES = tiny.sources(4, 90)


@pytest.fixture(scope="module")
def t5(bundles):
    return Translator(bundles("t5"), "cpu")


@pytest.fixture(scope="module")
def model(tiny_t5):
    return transformers.T5ForConditionalGeneration.from_pretrained(tiny_t5)


@pytest.mark.parametrize("renormalize", [False, True])
@pytest.mark.parametrize("prefix", [(), (17, 40)])
def test_n_best_lists_are_those_of_generate(t5, model, prefix, renormalize):
    shared = {
        "max_new_tokens": 12,
        "min_new_tokens": 3,
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 2,
    }
    results = t5.translate(
        SOURCES, beams=4, n_best=3, target_prefix=prefix, renormalize=renormalize, **shared
    )
    for source, best in zip(SOURCES, results, strict=True):
        theirs = model.generate(
            torch.tensor([source]),
            decoder_input_ids=torch.tensor([[0, *prefix]]),
            num_beams=4,
            num_return_sequences=3,
            renormalize_logits=renormalize,
            output_scores=True,
            return_dict_in_generate=True,
            **shared,
        )
        ours = best, *best.alternatives
        assert [r.token_ids for r in ours] == [
            r[1 : [*r, 1].index(1)] for r in theirs.sequences.tolist()
        ]
        assert [r.score for r in ours] == pytest.approx(theirs.sequences_scores.tolist(), abs=1e-3)


def test_a_default_length_gives_way_to_a_prefix(translator):
    [result] = translator.translate(["Hi"], target_prefix=[9] * 1020, min_new_tokens=50)
    assert len(result.token_ids) == 1024


def test_a_prefix_may_be_text(translator):
    [result] = translator.translate(["Where is the station?"], target_prefix="请问")
    assert result.text.startswith("请问")
    assert len(result.text) > 4


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p"), [(3.0, 5, 1.0), (4.0, 0, 0.6), (2.0, 50, 0.9)]
)
def test_sampling_follows_the_distribution_of_generate(t5, model, temperature, top_k, top_p):
    settings = {"temperature": temperature, "top_k": top_k, "top_p": top_p, "max_new_tokens": 1}
    theirs = model.generate(
        torch.tensor(SOURCES[:1]),
        do_sample=True,
        output_scores=True,
        return_dict_in_generate=True,
        **settings,
    )
    expected = theirs.scores[0][0].softmax(0).numpy()
    assert np.count_nonzero(expected) > 2
    results = t5.translate(SOURCES[:1] * 4000, sample=True, seed=1, **settings)
    drawn = Counter([*result.token_ids, 1][0] for result in results)
    assert all(expected[token] > 0 for token in drawn)
    assert [drawn[token] / 4000 for token in range(96)] == pytest.approx(expected, abs=0.025)


def test_a_seed_repeats_whatever_the_batches(bundle, translator):
    def texts(translator, seed):
        return [r.text for r in translator.translate(SAMPLE[:30], sample=True, seed=seed)]

    assert (
        texts(translator, 7) == texts(Translator(bundle, batch_size=3), 7) != texts(translator, 8)
    )
    assert texts(translator, None) != texts(translator, None)


@pytest.mark.parametrize("options", [{}, {"sample": True, "seed": 3}, {"target_prefix": "请问"}])
@pytest.mark.parametrize("family", ["en-zh", "bart"])
def test_streamed_tokens_join_to_the_translation(bundles, family, options):
    translator, options = Translator(bundles(family), "cpu"), {"max_new_tokens": 20} | options
    for line in [*SAMPLE[:5], ""]:
        tokens, [whole] = (
            list(translator.stream(line, **options)),
            translator.translate([line], **options),
        )
        assert [token.id for token in tokens if token.id >= 0] == whole.token_ids
        assert "".join(token.text for token in tokens) == whole.text


def test_closing_a_stream_ends_its_work(bundle):
    """The worker is held at its third step until the stream has closed, so there is no race."""
    steps, closed, translator = [], threading.Event(), Translator(bundle, "cpu", workers=1)
    translator.observe_batches(lambda size: (steps.append(size), len(steps) < 3 or closed.wait(60)))
    stream = translator.stream(SAMPLE[0], min_new_tokens=1000, max_new_tokens=1000)
    next(stream)
    stream.close()
    closed.set()
    translator.workers.call(lambda: None)  # the only worker gets to this once it is idle
    assert len(steps) == 3  # the encoder, one token, and the step that drops the sequence


def test_scores_are_the_log_probabilities_of_the_library(t5, model):
    targets = tiny.sources(4, 90, seed=1)
    for source, target, score in zip(SOURCES, targets, t5.score(SOURCES, targets), strict=True):
        loss = model(torch.tensor([source]), labels=torch.tensor([[*target, 1]])).loss
        assert score.token_ids == [*target, 1]
        assert score.log_probability == pytest.approx(-loss.item() * (len(target) + 1), abs=1e-3)


def test_a_search_and_a_scoring_agree(bundles):
    translator = Translator(bundles("mbart50"), "cpu")
    results = translator.translate(SAMPLE[:8], length_penalty=0, max_new_tokens=12)
    scores = translator.score(SAMPLE[:8], [result.token_ids for result in results])
    for result, score in zip(results, scores, strict=True):
        kept = score.token_log_probabilities[: -1 if result.truncated else None]
        assert sum(kept) == pytest.approx(result.score, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n_best": 2}, "n_best"),
        ({"sample": True, "beams": 2}, "1 for sampling"),
        ({"temperature": 0.5}, "without sample"),
        ({"repetition_penalty": 1e-308}, "repetition_penalty must be"),
        ({"repetition_penalty": 1e308}, "repetition_penalty must be"),
        ({"typical_p": 0.5}, "typical_p"),
        ({"target_prefix": [4] * 1000, "max_new_tokens": 30}, "after a prefix of 1000"),
        ({"target_prefix": [10**6]}, "outside the target vocabulary"),
    ],
)
def test_what_cannot_be_honoured_is_refused(translator, options, cause):
    with pytest.raises(SeqportError, match=cause):
        translator.translate(["Hello"], **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options",
    [
        *({"repetition_penalty": p, "beams": b} for p in (1e-6, 1e6) for b in (1, 3)),
        *({"repetition_penalty": p, "renormalize": True} for p in (1e-6, 0.01, 1e6)),
        *({"length_penalty": p, "beams": 2} for p in (-10, 10)),
        *({"sample": True, "temperature": t} for t in (5e-324, 1e308)),
        {"sample": True, "top_p": 5e-324, "top_k": 10**30, "seed": 10**30},
        {"min_new_tokens": 10**30, "no_repeat_ngram_size": 10**30},
    ],
    ids=str,
)
def test_the_most_extreme_options_that_are_accepted_give_a_finite_score(translator, options):
    [result] = translator.translate(SAMPLE[:1], max_new_tokens=30, **options)
    assert result.token_ids
    assert np.isfinite(result.score)


def test_constraints_ask_for_few_candidates(translator, monkeypatch):
    shapes, run = [], graphs.Step.run
    monkeypatch.setattr(graphs.Step, "run", lambda step: (shapes.append(step.shape), run(step)))
    bans = {
        "no_repeat_ngram_size": 3,
        "min_new_tokens": 5,
        "bad_words": [[9], [7, 8]],
        "renormalize": True,
    }
    translator.translate(SAMPLE[:8], beams=4, repetition_penalty=1.2, max_new_tokens=16, **bans)
    translator.translate(SAMPLE[:8], sample=True, top_p=0.9, max_new_tokens=16, **bans)
    assert max(shape.k + shape.wanted for shape in shapes) <= 96


def test_the_command_line(cli, bundle):
    row = json.loads(
        cli("translate", bundle, "--beams", 3, "--n-best", 3, "--format", "jsonl", stdin=b"Hi.").out
    )
    scores = [each["score"] for each in (row, *row["alternatives"])]
    assert scores == sorted(set(scores), reverse=True)
    assert len(scores) == 3
    assert cli("translate", bundle, "--beams", 3, "--n-best", 3).refused("jsonl")
