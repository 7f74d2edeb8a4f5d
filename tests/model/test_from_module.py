"""`CustomModel.from_module`, on models that share no code with ours."""

import math

import pytest
import torch
from torch import nn

from seqport import SeqportError, Translator
from seqport.model import Config, CustomModel, Transformer
from seqport.pipeline import export
from tests.support import fine_tunes, tiny
from tests.support import from_scratch as models
from tests.support.from_scratch import STYLES, Skeleton, make

SOURCES = tiny.sources(6, models.SOURCE)
CONFIGS = {
    "reference": {"norm_first": False, "attention_bias": False, "scale_embeddings": True},
    "nn.Transformer": {"norm_first": False, "final_norm": True, "generator_bias": False},
    "MultiheadAttention": {"norm_first": True, "activation": "gelu", "max_positions": 70},
    "head-by-head": {"heads": 3, "head_size": 8, "activation": "gelu_tanh"},
    "fused": {"heads": 4, "norm": "std", "norm_eps": 0.1},
    "llama": {"kv_heads": 2, "rotary_pairing": "halves", "rotary_base": 5e4, "gated": True},
    "einsum": {"kv_heads": 1, "rotary_pairing": "interleaved", "rotary_size": 4},
}


def assert_same_logits(custom, forward):
    """On a padded batch, which discovery never sees."""
    model = Transformer(custom.config).eval()
    model.load_state_dict(custom.state_dict)
    source, target = torch.tensor([[5, 9, 14, 7], [8, 6, 0, 0]]), torch.tensor([[2, 7, 9]] * 2)
    ours, theirs = (f(source, target, source != 0).log_softmax(2) for f in (model, forward))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


@pytest.mark.parametrize("style", STYLES)
def test_the_config_is_worked_out(style):
    config = CustomModel.from_module(make(STYLES[style])).config
    assert {name: getattr(config, name) for name in CONFIGS[style]} == CONFIGS[style]


@pytest.mark.exhaustive
@pytest.mark.parametrize("style", STYLES)
def test_a_module_exports_and_gives_its_own_greedy_tokens(bundles, style):
    module, translator = make(STYLES[style]), Translator(bundles(style), "cpu")
    banned = [0] * (style == "reference")  # which it would hide from itself as padding
    expected = [models.greedy(module, source, 14, banned) for source in SOURCES]
    assert len({token for ids in expected for token in ids}) > 3, "too dull a model to test with"
    assert [r.token_ids for r in translator.translate(SOURCES, max_new_tokens=14)] == expected


@pytest.mark.exhaustive
@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("style", ["llama", "einsum"])
def test_rotary_grouped_attention_in_narrow_precisions(bundles, style, precision):
    translator = Translator(bundles(style, precision), "cpu")
    [memory, *_] = translator.workers.engine.backends[0].graphs.encoder.get_outputs()
    width = math.prod(axis for axis in memory.shape if isinstance(axis, int))
    assert width == 8 * CONFIGS[style]["kv_heads"]
    module, target = make(STYLES[style], gain=1), [7, 9, 30, 4, 11, 2]
    for source, score in zip(SOURCES, translator.score(SOURCES, [target[:-1]] * 6), strict=True):
        ids = torch.tensor([source])
        expected = module(ids, torch.tensor([[1, *target[:-1]]]), ids > 0)[0].log_softmax(1)
        got = torch.tensor(score.token_log_probabilities)
        assert (got - expected[range(6), target]).abs().mean() < {"fp16": 0.005, "int8": 0.06}[
            precision
        ]


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", ["t5", "umt5", "bart", "m2m100"])
def test_transformers_own_modules_are_understood(checkpoints, family):
    module = fine_tunes.load(checkpoints(family))[0]

    def forward(source, target, mask):
        return module(source, mask.long(), target).logits

    assert_same_logits(CustomModel.from_module(module, forward, max_positions=160), forward)


def test_tied_tables_stay_one_tensor():
    weights = CustomModel.from_module(make(models.OnTorch)).state_dict
    assert weights["generator.linear.weight"] is weights["encoder.emb.lut.weight"]


def sliding_window(scores):
    return scores.masked_fill(models.distances(scores) > 20, -math.inf)


def macaron():
    model = Skeleton(models.Fused, models.mlp())
    block = model.encoder[1]
    block["parts"] = nn.ModuleList([models.mlp()(), models.mlp()()])
    block["parts"][0].forward = lambda x, _, run=block["parts"][0].forward: run(x)
    return model


ATTENTION = r"encoder\.0\.parts\.0 \(Fused\)"
BEYOND_US = {
    r"`mish` in encoder\.0\.parts\.1\.1 \(Mish\)": lambda: Skeleton(
        models.Fused, models.mlp(nn.Mish)
    ),
    rf"`tanh` in {ATTENTION}": lambda: models.tweaked(lambda scores: 30 * torch.tanh(scores / 30)),
    rf"`sub` in {ATTENTION}: it biases": lambda: models.tweaked(
        lambda s: s - models.distances(s) / 4
    ),
    rf"{ATTENTION}: it is the first layer to depart": lambda: models.tweaked(sliding_window),
    r"`convolution` in encoder\.0\.parts\.1\.a": lambda: Skeleton(
        models.Fused, lambda: models.Convolutions(3)
    ),
    r"`tanh` in Skeleton: the decoder must end": lambda: Skeleton(
        models.Fused, models.mlp(), finish=torch.tanh
    ),
    r"encoder\.1\.parts\.0\.0 \(Linear\): it is a feed-forward layer": macaron,
}


@pytest.mark.parametrize("cause", BEYOND_US, ids=range(len(BEYOND_US)))
def test_what_cannot_be_expressed_is_pointed_at(cause):
    with pytest.raises(SeqportError, match=f"^cannot express {cause}"):
        CustomModel.from_module(make(BEYOND_US[cause]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m, s, t, mask: m(s, t, ~mask), "mask is true on real tokens"),
        (lambda m, s, t, mask: m(s, t, mask).transpose(0, 1), r"\[batch, target, vocabulary\]"),
        (lambda m, s, t, mask: m(s, t), r"at .*test_from_module.py, line \d+: TypeError"),
        (lambda m, s, t, mask: nn.functional.dropout(m(s, t, mask)), "dropout"),
    ],
)
def test_a_mistake_in_forward_is_named(call, cause):
    module = make(STYLES["fused"])
    with pytest.raises(SeqportError, match=cause):
        CustomModel.from_module(module, lambda *inputs: call(module, *inputs))


def test_a_pad_id_that_the_module_contradicts(tmp_path):
    custom = CustomModel.from_module(make(models.Reference))
    with pytest.raises(SeqportError, match="pads with 0"):
        export(custom, tmp_path / "bundle", pad_id=3)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"activation": "swiglu"}, 'activation="silu", gated=True'),
        ({"positions": "alibi"}, "no positions='alibi'"),
        ({"norm": "batch"}, "no norm='batch'"),
        ({"kv_heads": 3}, "kv_heads=3"),
        ({"positions": "rotary", "rotary_size": 7}, "rotary_size"),
    ],
)
def test_config_refuses_a_value_that_it_lacks(setting, cause):
    with pytest.raises(SeqportError, match=cause):
        Config(10, 10, **setting)
