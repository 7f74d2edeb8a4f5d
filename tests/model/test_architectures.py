"""T5Gemma, and architectures that have no importer, against Transformers' own `generate()`."""

import json
import shutil

import pytest
import transformers

from seqport import SeqportError, Translator
from seqport.eval import evaluate
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from tests.support import architectures, tiny
from tests.support.architectures import ARCHITECTURES, generated, some_sources
from tests.support.paths import SAMPLE

each_architecture = pytest.mark.parametrize("name", ARCHITECTURES)
LINES = [*SAMPLE[:20], *architectures.GERMAN]


@pytest.mark.exhaustive
@each_architecture
@pytest.mark.parametrize("beams", [1, 4])
def test_tokens_are_those_of_generate(checkpoints, bundles, name, beams):
    translator, sources = Translator(bundles(name), "cpu"), some_sources()
    special = translator.manifest.special_ids
    expected = generated(checkpoints(name), sources, special, num_beams=beams, max_new_tokens=14)
    assert len({token for ids in expected for token in ids}) > 5, "too dull a model to test with"
    assert len(set(map(tuple, expected))) > 2, "it hardly reads its source"
    results = translator.translate(sources, beams=beams, max_new_tokens=14)
    assert [result.token_ids for result in results] == expected


@pytest.mark.exhaustive
@each_architecture
def test_ids_and_text_are_the_tokenizers(checkpoints, bundles, name):
    languages = {"src_lang": "java"} if name == "plbart" else {}
    theirs = transformers.AutoTokenizer.from_pretrained(checkpoints(name), **languages)
    translator = Translator(bundles(name), "cpu")
    assert [translator.codec.encode(line).ids for line in LINES] == theirs(LINES).input_ids
    for result in translator.translate(LINES, raw=True, max_new_tokens=14):
        expected = theirs.decode(result.token_ids, skip_special_tokens=True)
        if name == "bert-to-gpt2":  # its tokenizer is the encoder's alone
            expected = " ".join(map(str, result.token_ids))
        assert result.text.strip() == expected.strip()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "precision"),
    [("t5gemma", "fp32"), ("t5gemma", "fp16"), ("t5gemma", "int8"), ("bert", "int8")],
)
def test_the_gate_passes(bundles, name, precision):
    translator = Translator(bundles(name, precision), "cpu")
    options = translator.options.replace(max_new_tokens=8)
    assert evaluate(translator, SAMPLE[:6], [SAMPLE[:6]], options=options).passed


@pytest.mark.exhaustive
def test_t5gemma_stays_inside_its_window(bundles, checkpoints, cli, tmp_path):
    translator = Translator(bundles("t5gemma"), "cpu")
    limits, special = translator.manifest.limits, translator.manifest.special_ids
    assert (limits.source_tokens, limits.new_tokens) == (79, 79)
    longest, search = [[5 + n for n in range(79)]], {"min_new_tokens": 79, "max_new_tokens": 79}
    [result] = translator.translate(longest, **search)
    assert [result.token_ids] == generated(checkpoints("t5gemma"), longest, special, **search)
    flags = "-o", tmp_path / "bundle", "--max-source-tokens", 80
    assert cli("export", checkpoints("t5gemma"), *flags).refused("to 79")


def long_t5(folder, attention):
    sizes = {"vocab_size": 96, "d_model": 24, "d_kv": 8, "num_heads": 3, "d_ff": 40}
    config = transformers.LongT5Config(
        **sizes, num_layers=2, decoder_start_token_id=0, encoder_attention_type=attention
    )
    model = tiny.randomize(transformers.LongT5ForConditionalGeneration(config))
    model.save_pretrained(tiny.t5(folder))


def led(folder):
    positions = {f"max_{side}_position_embeddings": 96 for side in ("encoder", "decoder")}
    architectures.like_bart(folder, "LED", attention_window=16, **positions)


def switch(folder):
    sizes = {"vocab_size": 96, "d_model": 24, "d_kv": 8, "num_heads": 3, "d_ff": 40}
    layers = {f"num_{k}layers": 2 for k in ("", "decoder_", "sparse_encoder_", "sparse_decoder_")}
    config = transformers.SwitchTransformersConfig(
        **sizes, **layers, num_experts=2, decoder_start_token_id=0
    )
    model = tiny.randomize(transformers.SwitchTransformersForConditionalGeneration(config))
    model.save_pretrained(tiny.t5(folder))


@pytest.mark.parametrize(
    ("make", "causes"),
    [
        (lambda folder: long_t5(folder, "local"), ["(longt5)", "local attention"]),
        (lambda folder: long_t5(folder, "transient-global"), ["(longt5)", "local attention"]),
        (led, ["(led)", "sliding window"]),
        (switch, ["(switch_transformers)", "mixture of experts"]),
    ],
)
def test_what_we_lack_is_refused_with_its_cause(cli, tmp_path, make, causes):
    make(tmp_path)
    assert cli("export", tmp_path, "-o", tmp_path / "bundle").refused(*causes)


def test_a_checkpoints_own_code_is_never_run(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("mvp"), tmp_path / "model")
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "mine.Config", "AutoModelForSeq2SeqLM": "mine.Model"}
    config = json.loads((folder / "config.json").read_text()) | {"auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    assert load_checkpoint(folder, ImportOptions()).is_discovered
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "mine"}))
    with pytest.raises(SeqportError, match="no architecture 'mine', and a checkpoint's own code"):
        load_checkpoint(folder, ImportOptions())
    assert not (tmp_path / "ran").exists()


def test_weights_that_the_class_would_drop_are_named(checkpoints, cli, tmp_path):
    folder = shutil.copytree(checkpoints("mvp"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text()) | {"decoder_layers": 1}
    (folder / "config.json").write_text(json.dumps(config))
    assert cli("export", folder, "-o", tmp_path / "b").refused("unknown weights", "layers.1")
