"""Every family, through ONNX, against the library that defines it."""

import random

import numpy as np
import pytest
import torch
import transformers

from seqport import CheckFailed, SearchOptions, SeqportError, Translator
from seqport.eval import evaluate
from seqport.model import Config, CustomModel
from seqport.model.importers import load_checkpoint
from seqport.model.importers.torch_nn import _names
from seqport.model.oracle import as_tensors
from seqport.options import ImportOptions
from seqport.pipeline import export
from seqport.runtime.backends.unbound import run_unbound
from tests.support import families, tiny
from tests.support.engines import backend_of
from tests.support.families import FAMILIES, LANGUAGES, each_of
from tests.support.paths import ROOT, SAMPLE
from tests.support.searching import option_grid, without_end

WITH_TEXT = [name for name in FAMILIES if not name.startswith("torch")]
MIXED = [*SAMPLE[:20], *families.CHINESE, "Größe 12,5 €, Привет! 東京 🙂 ﬁn", "a b", "naïve café"]


def library_model(checkpoints, family):
    if family.startswith("torch"):
        return families.Tutorial(**families.PRE_NORM if "pre" in family else {})
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
        checkpoints(family), dtype=torch.float32
    )
    return lambda source, target, mask: model(source, mask.long(), target).logits


@each_of(FAMILIES)
def test_logits_match_the_library(checkpoints, bundles, family):
    translator, sources = Translator(bundles(family), "cpu"), tiny.sources(4, 60)
    sources = [[max(i, 4) for i in ids] for ids in sources]
    target = [translator.manifest.special_ids.start, 9, 8, 31, 7, 12]
    ids, mask = as_tensors(sources)
    expected = library_model(checkpoints, family)(ids, torch.tensor([target] * 4), mask).detach()
    for source, logits in zip(sources, expected, strict=True):
        _, *steps = run_unbound(backend_of(translator).graphs, source, target, None, 24)
        got = np.concatenate([step["logits"] for step in steps])
        np.testing.assert_allclose(got, logits, atol=1e-4, rtol=0)


@each_of(FAMILIES)
def test_tokens_match_the_library_across_options(checkpoints, bundles, family):
    translator, languages = Translator(bundles(family), "cpu", workers=1), LANGUAGES.get(family, {})
    checkpoint = load_checkpoint(
        checkpoints(family), ImportOptions(**FAMILIES[family][1] | languages)
    )
    oracle, sources = checkpoint.oracle, [[max(i, 4) for i in s] for s in tiny.sources(5, 60)]

    def tokens(options):
        return [r.token_ids for r in translator.translate(sources, options, **languages)]

    own = checkpoint.search.replace(max_new_tokens=16)
    usual, rng = tokens(own), random.Random(family)
    assert len({token for ids in usual for token in ids}) > 3, "too dull a model to test with"
    for options in own, *(option_grid(rng, usual, oracle.special.end[0]) for _ in range(8)):
        if checkpoint.languages and checkpoint.languages.target_tag == "forced":
            tag = own.forced_first_id
            banned = {
                k: tuple(set(getattr(options, k)) - {tag})
                for k in ("suppressed_ids", "suppressed_first_ids")
            }
            # Transformers gives a generated pad no position, which no trained model can meet.
            banned["suppressed_ids"] += (1,)
            options = options.replace(forced_first_id=tag, **banned)
        assert tokens(options) == without_end(oracle.generate(sources, options), oracle), options


@each_of(WITH_TEXT)
def test_ids_and_text_match_the_tokenizer(checkpoints, bundles, family):
    translator = Translator(bundles(family), "cpu")
    codec, _ = translator.codec.for_languages(SearchOptions(**LANGUAGES.get(family, {})))
    source_lang = (FAMILIES[family][1] | LANGUAGES.get(family, {})).get("source_lang")
    theirs = transformers.AutoTokenizer.from_pretrained(checkpoints(family))
    if source_lang:
        theirs.src_lang = source_lang
    tag = {"marian": ">>cmn<< ", "madlad": "<2de> "}.get(family, "")
    for line in SAMPLE[:20] if family in ("mt5", "madlad") else MIXED:  # it lacks byte fallback
        assert codec.encode(line).ids == theirs(tag + line).input_ids
    for line in families.CHINESE if "marian" in family else SAMPLE[:20]:
        theirs.tgt_lang = source_lang
        ids = theirs(text_target=line).input_ids
        assert codec.target.decode(ids) == theirs.decode(ids, skip_special_tokens=True)
    controls = set(theirs.all_special_ids) - {theirs.unk_token_id}
    assert controls.isdisjoint(codec.source.encode("a </s> <pad> <s> eng_Latn __en__ >>cmn<< b"))
    kind = {"bart": "tokenizers", "byt5": "bytes"}.get(family, "sentencepiece")
    assert translator.manifest.source_vocabulary.kind == kind


@pytest.mark.exhaustive
def test_the_oracle_searches_with_beams_when_vocabularies_differ(checkpoints, bundles):
    translator = Translator(bundles("marian-separate"))
    options, source = translator.options.replace(beams=4, max_new_tokens=6), [5, 9, 7, 0]
    [expected] = load_checkpoint(checkpoints("marian-separate"), ImportOptions()).oracle.generate(
        [source], options
    )
    assert translator.translate([source], options)[0].token_ids == expected[:-1]


def test_marian_keeps_its_own_settings_and_never_says_pad(checkpoints, bundles):
    translator = Translator(bundles("marian"), "cpu")
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoints("marian"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoints("marian"))
    lines = [f">>yue<< {line}" for line in SAMPLE[:6]]
    rows = model.generate(**tokenizer(lines, padding=True, return_tensors="pt")).tolist()
    results = translator.translate(lines)
    assert [r.token_ids for r in results] == [row[1 : row.index(0)] for row in rows]
    assert results == translator.translate(SAMPLE[:6], target_lang="yue")
    assert 2 in translator.translate(lines[:1], bad_words=())[0].token_ids  # the bias was kept
    with pytest.raises(SeqportError, match="line 1: unknown language 'fra'"):
        translator.translate([">>fra<< Hello"])


def test_languages_are_chosen_for_each_call(checkpoints, bundles, cli):
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoints("nllb"))
    translator = Translator(bundles("nllb"), "cpu")
    for target in "deu_Latn", "zho_Hans":
        [result] = translator.translate(["Hi"], source_lang="fra_Latn", target_lang=target)
        assert result.token_ids[0] == tokenizer.convert_tokens_to_ids(target)
        assert target not in result.text
    assert cli("translate", bundles("nllb"), stdin=b"Hi").refused("--source-lang")
    flags = "--source-lang", "eng_Latn", "--target-lang", "dev_Latn"
    assert cli("translate", bundles("nllb"), *flags, stdin=b"Hi").refused("'dev_Latn'", "deu_Latn")
    assert cli("translate", bundles("en-zh"), "--target-lang", "de").refused("fixed (zh)")
    assert cli("check", bundles("nllb")).status == 0
    assert "forced_first_id" not in cli("inspect", bundles("nllb")).out
    options = translator.options.replace(max_new_tokens=9, **LANGUAGES["nllb"])
    assert evaluate(translator, SAMPLE[:6], [SAMPLE[:6]], options=options).passed


def test_an_unknown_language_is_refused_at_export(checkpoints, cli, tmp_path):
    outcome = cli("export", checkpoints("mbart50"), "-o", tmp_path / "b", "--target-lang", "xx_YY")
    assert outcome.refused("unknown language 'xx_YY'")


def test_the_worked_example_of_a_custom_model(tmp_path, cli):
    example, bundle = f"{ROOT}/examples/custom_model.py", tmp_path / "bundle"
    assert cli("export", f"{example}:build", "-o", bundle).status == 0
    (tmp_path / "lines").write_text("5 9 14 3\n7 7 21 30 8\n")
    flags = "--source", tmp_path / "lines", "--max-new-tokens", 12
    (tmp_path / "outputs").write_text(cli("translate", bundle, "-i", *flags[1:]).out)
    flags += "--reference", tmp_path / "outputs"
    assert cli("eval", bundle, *flags).refused("runs only if you name it")
    assert cli("eval", bundle, *flags, "--model", f"{example}:build").status == 0
    assert cli("export", example, "-o", bundle).refused("custom_model.py:build")
    assert cli("export", f"{example}:make", "-o", bundle).refused("no function make")
    assert cli("export", f"{example}:Mine", "-o", bundle).refused("returned a Mine")


@pytest.mark.exhaustive
def test_a_table_of_names_is_held_to_the_forward_function(tmp_path):
    module = families.Tutorial()
    sizes = {"d_model": 24, "heads": 3, "d_ff": 40, "encoder_layers": 2, "decoder_layers": 2}
    settings = {"final_norm": True, "positions": "stored", "attention_bias": True}
    config = Config(90, 70, **sizes, **settings, max_positions=300, activation="gelu")  # not so
    with pytest.raises(CheckFailed, match="does not match"):
        export(
            CustomModel(config, module.state_dict(), _names(), module), tmp_path / "b", device="cpu"
        )
