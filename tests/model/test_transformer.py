import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from seqport import SeqportError
from seqport.model import Config, Transformer, make_model
from seqport.model.layers import KeyValue
from tests.support import tiny
from tests.support.paths import TINY

EXPECTED = json.loads(TINY.with_name("expected.json").read_text())
PRE_NORM = {"norm": "rms", "norm_first": True, "final_norm": True, "positions": "relative"}


def test_the_base_model_has_the_reference_size():
    assert sum(p.numel() for p in make_model(6, 8).parameters()) == 44_112_904


def test_a_tutorial_state_dict_gives_the_tutorial_probabilities():
    model = make_model(11, 13, d_model=16, heads=EXPECTED["heads"], d_ff=24, layers=2).eval()
    model.load_state_dict(load_file(TINY))
    logits = model(torch.tensor(EXPECTED["source_ids"]), torch.tensor(EXPECTED["target_ids"]))
    for row, expected in zip(logits.softmax(-1).detach(), EXPECTED["probabilities"], strict=True):
        np.testing.assert_allclose(row[: len(expected)], expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("settings", [{}, PRE_NORM | {"gated": True, "activation": "gelu"}])
def test_cached_steps_equal_the_full_pass(settings):
    model = tiny.randomize(Transformer(Config(11, 13, 16, 4, 32, 2, 2, **settings)))
    source, target = torch.tensor([[3, 4, 5], [6, 0, 0]]), torch.arange(80).reshape(2, 40) % 13
    mask, full = source != 0, model(source, target)
    memory = model.encode(source, mask)
    cache = [KeyValue(torch.zeros(2, 40, 16), torch.zeros(2, 40, 16))] * 2
    for step in range(40):
        at, seen = torch.tensor([step, step]), (torch.arange(40) <= step).expand(2, 1, 40)
        hidden, cache = model.decoder.step(target[:, [step]], at, at, mask, seen, memory, cache)
        torch.testing.assert_close(model.generator(hidden)[:, 0], full[:, step], atol=1e-5, rtol=0)


def test_a_target_that_starts_with_the_pad_id_cannot_see_ahead():
    model, source = tiny.randomize(make_model(11, 13, 16, 4, 32, 1)), torch.tensor([[3, 4]])
    one, other = (model(source, torch.tensor([[0, following]])) for following in (5, 6))
    assert torch.equal(one[:, 0], other[:, 0])
    assert not torch.equal(one[:, 1], other[:, 1])


def test_masks_hold_in_half_precision():
    model = tiny.randomize(make_model(11, 13, 16, 4, 32, 1))
    source, target = torch.tensor([[3, 4, 0]]), torch.tensor([[1, 5]])
    expected = model(source, target)
    torch.testing.assert_close(model.half()(source, target).float(), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("heads", [0, -2, 3])
def test_heads_must_divide_the_width(heads):
    with pytest.raises(SeqportError, match="heads"):
        make_model(5, 5, d_model=16, heads=heads)
