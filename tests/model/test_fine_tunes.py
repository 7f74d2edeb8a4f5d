"""Adapters, and checkpoints as training runs really leave them."""

import json
import shutil

import peft
import pytest
import safetensors.torch
import torch

from seqport import SeqportError, Translator
from seqport.eval import evaluate
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from tests.support import fine_tunes
from tests.support.fine_tunes import LINES, adapted
from tests.support.paths import SAMPLE

SOURCE, TARGET = torch.tensor([[5, 9, 14, 7, 1]]), torch.tensor([[0, 8, 31, 12]])
T5, BART = {"target_modules": ["q", "v", "wo"]}, {"target_modules": ["q_proj", "fc2"]}
ADAPTERS = {
    "lora": ("t5", peft.LoraConfig(r=2, lora_alpha=5, **T5)),
    "rslora": ("t5", peft.LoraConfig(r=4, use_rslora=True, rank_pattern={"v": 2}, **T5)),
    "dora": ("bart", peft.LoraConfig(r=2, use_dora=True, **BART)),
    "biases": ("marian", peft.LoraConfig(r=2, bias="all", **BART)),
    "saved head": ("t5", peft.LoraConfig(r=2, modules_to_save=["lm_head", "layer_norm"], **T5)),
    "on a tied head": ("t5", peft.LoraConfig(r=2, target_modules=["lm_head"])),
    "on embeddings": ("bart", peft.LoraConfig(r=2, target_modules=["embed_tokens"])),
    "token rows": ("t5", peft.LoraConfig(r=2, trainable_token_indices={"shared": [9, 31]}, **T5)),
    "ia3": ("t5", peft.IA3Config(target_modules=["k", "wi"], feedforward_modules=["wi"])),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def logits_of(folder, **flags):
    """Ours, and the oracle's."""
    checkpoint = load_checkpoint(folder, ImportOptions(**flags))
    ours = checkpoint.model(SOURCE, TARGET, SOURCE >= 0)
    return ours, checkpoint.oracle.logits(SOURCE.tolist(), TARGET.tolist())


def assert_same_model(folder, model, **flags):
    expected = model(input_ids=SOURCE, decoder_input_ids=TARGET).logits.detach()
    for logits in logits_of(folder, **flags):
        torch.testing.assert_close(logits, expected, atol=2e-4, rtol=0)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def lora(tiny_t5, tmp_path):
    model = adapted(fine_tunes.load(tiny_t5)[0], peft.LoraConfig(r=2, **T5))
    model.save_pretrained(tmp_path / "adapter")
    return model, tmp_path / "adapter"


@pytest.mark.parametrize("kind", ADAPTERS)
def test_an_adapter_alone_is_merged_into_its_base(checkpoints, tmp_path, kind):
    base, config = checkpoints(ADAPTERS[kind][0]), ADAPTERS[kind][1]
    model = adapted(fine_tunes.load(base)[0], config)
    model.save_pretrained(tmp_path)
    assert_same_model(tmp_path, model)
    assert not logits_of(tmp_path)[0].allclose(logits_of(base)[0], atol=0.01)


def test_an_adapter_beside_its_base_or_named_with_it(tiny_t5, lora, tmp_path):
    model, adapter = lora
    edit(adapter / "adapter_config.json", base_model_name_or_path="/gone/away")
    with pytest.raises(SeqportError, match=r"base /gone/away: no such .* BASE --adapter"):
        logits_of(adapter)
    assert_same_model(tiny_t5, model, adapter=str(adapter))
    assert_same_model(shutil.copytree(tiny_t5, adapter, dirs_exist_ok=True), model)


@pytest.mark.exhaustive
def test_an_adapter_with_added_tokens_gives_transformers_text(tiny_t5, tmp_path, cli):
    model, tokenizer = fine_tunes.load(tiny_t5)
    fine_tunes.add_tokens(model, tokenizer)
    model = adapted(model, peft.LoraConfig(r=2, **T5))
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "adapter")
    assert cli("export", tmp_path / "adapter", "-o", tmp_path / "bundle").status == 0
    rows = model.generate(**tokenizer(LINES, padding=True, return_tensors="pt"), max_new_tokens=9)
    translator = Translator(tmp_path / "bundle", "cpu")
    results = translator.translate(LINES, max_new_tokens=9)
    assert [r.text for r in results] == tokenizer.batch_decode(rows, skip_special_tokens=True)
    lines, options = [*LINES, "a </s> b"], translator.options.replace(max_new_tokens=9)
    report = evaluate(translator, lines, [lines], options=options)
    assert (
        report.checks[0].detail
        == "ids and text agree on 3 lines; 1 skipped for a control token as text, first line 4"
    )
    assert all(check.passed for check in report.checks[:7])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"peft_type": "PROMPT_TUNING"}, "PROMPT_TUNING cannot be merged"),
        ({"peft_type": "PREFIX_TUNING"}, "PREFIX_TUNING cannot be merged"),
        (
            {"megatron_config": {"a": 1}, "megatron_core": "this"},
            "megatron_config cannot be merged",
        ),
        ({"use_next_years_trick": True}, "upgrade peft, which lacks use_next_years_trick"),
        ({"target_modules": ["q", "v", "wo", "k"]}, r"missing weights: .*\.k\.lora_A"),
        ({"target_modules": ["q", "v"]}, r"unknown weights: .*\.wo\.lora_A"),
    ],
)
def test_what_cannot_be_merged_is_refused_by_name(lora, changes, cause):
    edit(lora[1] / "adapter_config.json", **changes)
    with pytest.raises(SeqportError, match=cause):
        logits_of(lora[1])


def rewrite_weights(folder, change):
    path = folder / "model.safetensors"
    safetensors.torch.save_file(change(safetensors.torch.load_file(path)), path, {"format": "pt"})


def test_the_keys_of_a_compiled_model(tiny_t5, tmp_path):
    folder = shutil.copytree(tiny_t5, tmp_path / "model")
    rewrite_weights(folder, lambda weights: {f"_orig_mod.{k}": v for k, v in weights.items()})
    assert_same_model(folder, fine_tunes.load(tiny_t5)[0])


def test_an_oracle_that_lacks_a_weight_is_an_error(tiny_t5, tmp_path):
    folder = shutil.copytree(tiny_t5, tmp_path / "model")
    oracle = load_checkpoint(folder, ImportOptions()).oracle
    rewrite_weights(folder, lambda weights: {k: v for k, v in weights.items() if "final" not in k})
    with pytest.raises(SeqportError, match=r"as Transformers loads it: missing .*final_layer_norm"):
        oracle.logits([[5]], [[0]])


def test_a_checkpoint_without_a_tokenizer_borrows_one(tiny_t5, tmp_path, cli):
    folder = shutil.copytree(tiny_t5, tmp_path / "model", ignore=shutil.ignore_patterns("spiece.*"))
    assert cli("export", folder, "-o", tmp_path / "bundle").refused("--tokenizer")
    borrowed, own = (
        fine_tunes.codec_of(folder, tokenizer=str(tiny_t5)),
        fine_tunes.codec_of(tiny_t5),
    )
    assert borrowed.encode(SAMPLE[0]) == own.encode(SAMPLE[0])
    assert cli("export", folder, "-o", tmp_path / "b", "--revision", "v2").refused("is a folder")
