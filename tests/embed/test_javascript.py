"""The npm package under Node, and the example page in Chromium, against the Python driver."""

import dataclasses
import functools
import hashlib
import http.server
import json
import shutil
import threading

import numpy as np
import onnx
import pytest

from seqport import Translator
from seqport.bundle.manifest import Languages, Manifest
from tests.support import bundles as altering
from tests.support import families
from tests.support.embedding import output
from tests.support.families import FAMILIES
from tests.support.paths import FIXTURES, ROOT, SAMPLE, SEVERAL_SENTENCES

pytestmark = pytest.mark.js

PACKAGE = ROOT / "embed/js"
QUICK = "t5", "mt5", "pegasus", "bart", "marian", "byt5"  # one for each kind of tokenizer
LINES = [
    *SAMPLE[:12],
    "",
    " ",
    *families.CHINESE,
    "Größe  12,5 € 🙂 ﬁn ① </s> <pad>",
    "a\u2028b",
    "\u200b",
]


def from_node(bundle, texts, **options):
    request = json.dumps({"bundle": str(bundle), "texts": texts, "options": options})
    return json.loads(output("node", PACKAGE / "test/translate.js", text=request))


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        *(("en-zh", precision) for precision in ("fp32", "int8")),
        *((name, "fp32") for name in (*QUICK, "t5gemma", "blenderbot")),
        *(
            pytest.param(name, "fp32", marks=pytest.mark.full)
            for name in FAMILIES
            if name not in QUICK and not name.startswith("torch")
        ),
    ],
)
def test_the_self_test_passes_and_text_is_pythons(bundles, name, precision):
    translator = Translator(bundle := bundles(name, precision), "cpu", kernels=False)
    languages = families.LANGUAGES.get(name, {})
    named = {key.replace("_lang", "Lang"): code for key, code in languages.items()}
    got = from_node(bundle, LINES, raw=True, beams=2, maxNewTokens=12, **named)
    expected = translator.translate(LINES, raw=True, beams=2, max_new_tokens=12, **languages)
    assert [(r["text"], r["tokenIds"], r["truncated"]) for r in got] == [
        (r.text, r.token_ids, r.truncated) for r in expected
    ]
    assert ["empty_output" in r["warnings"] for r in got] == [
        "empty_output" in r.warnings for r in expected
    ]


def test_sentences_and_layout_are_kept(bundle, translator):
    texts = [*SEVERAL_SENTENCES, "Mr. Smith is here.\n\n- Go home!\n", ""]
    assert [r["text"] for r in from_node(bundle, texts)] == [
        r.text for r in translator.translate(texts)
    ]
    assert (
        "unknown_source_character"
        in from_node(bundle, ["I like \u2603."], protect=False)[0]["warnings"]
    )


def test_spans_are_protected_as_in_python(bundle, translator):
    texts = ["Ask {name} about %s.", "I like tea. See https://example.com/?lang=en now."]
    for protect in True, False, ["te."]:
        expected = translator.translate(texts, protect=protect)
        assert [r["text"] for r in from_node(bundle, texts, protect=protect)] == [
            r.text for r in expected
        ]
    assert "Invalid regular expression" in from_node(bundle, texts, protect=["("])


def test_what_is_refused_is_named(bundle, tmp_path):
    assert "input 2: " in from_node(bundle, ["Go.", "word " * 2000], raw=True)
    assert "beams must be from 1 to 64" in from_node(bundle, ["Go."], beams=0)
    assert "is not an option" in from_node(bundle, ["Go."], max_new_tokens=2)
    assert "language is fixed" in from_node(bundle, ["Go."], targetLang="de")
    assert "has no generate.onnx" in from_node(FIXTURES / "formats/2/fp32", [])
    (copy := altering.copy(bundle, tmp_path)).joinpath("weights.bin").write_bytes(b"x")
    assert "weights.bin: damaged" in from_node(copy, [])


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_format_3_takes_beams_and_a_limit(precision):
    bundle, texts = FIXTURES / "formats/3" / precision, ["I like tea.", "Go home."]
    translator = Translator(bundle, "cpu", kernels=False)
    expected = translator.translate(texts, raw=True, beams=3, max_new_tokens=5)
    got = from_node(bundle, texts, raw=True, beams=3, maxNewTokens=5)
    assert [r["tokenIds"] for r in got] == [r.token_ids for r in expected]
    assert expected != translator.translate(texts, raw=True, max_new_tokens=5)
    assert expected != translator.translate(texts, raw=True, beams=3)


def test_format_3_is_refused_if_other_bytes_look_like_a_default(tmp_path):
    copy = altering.copy(FIXTURES / "formats/3/fp32", tmp_path)
    model = onnx.load(copy / "generate.onnx", load_external_data=False)
    [default] = (each for each in model.graph.initializer if each.name == "beams")
    lookalike = np.frombuffer(default.SerializeToString(), np.uint8)
    model.graph.initializer.append(onnx.numpy_helper.from_array(lookalike, "weight"))
    (copy / "generate.onnx").write_bytes(content := model.SerializeToString())
    record = {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}
    with altering.editing_manifest(copy) as manifest:
        manifest["files"]["generate.onnx"] = record
    assert "does not have exactly one default for beams" in from_node(copy, [])


def token_ids_from_node(bundle, calls):
    request = json.dumps({"bundle": str(bundle), "calls": calls})
    return json.loads(output("node", PACKAGE / "test/targets.js", text=request))


def test_simultaneous_calls_choose_their_own_targets(bundles):
    translator = Translator(bundle := bundles("nllb"), "cpu", kernels=False)
    calls, expected = [], []
    for text, target in zip(SAMPLE, ["deu_Latn", "fr", "zho_Hans", "fr"], strict=False):
        options = {"sourceLang": "en", "targetLang": target, "maxNewTokens": 6, "raw": True}
        calls.append([text, options])
        [result] = translator.translate(
            [text], source_lang="en", target_lang=target, max_new_tokens=6, raw=True
        )
        expected.append(result.token_ids)
    assert token_ids_from_node(bundle, calls) == expected
    assert len({ids[0] for ids in expected}) == 3


def test_simultaneous_calls_choose_their_own_start_ids(bundle, tmp_path):
    copy = altering.copy(bundle, tmp_path)
    languages = Languages({"en": 9, "zh": 100, "de": 1000}, "last", "start")
    altering.reseal(copy, Manifest.read(copy), languages=languages)
    translator, targets = Translator(copy, "cpu"), ["zh", "de", "en"]
    calls = [["Go home.", {"targetLang": each, "maxNewTokens": 6, "raw": True}] for each in targets]
    expected = [
        translator.translate(["Go home."], target_lang=each, max_new_tokens=6, raw=True)[
            0
        ].token_ids
        for each in targets
    ]
    assert token_ids_from_node(copy, calls) == expected
    assert expected[0] != expected[1]


def test_format_3_cannot_change_a_forced_target(tmp_path):
    copy = altering.copy(FIXTURES / "formats/3/fp32", tmp_path)
    languages = Languages({"en": 9, "de": 10, "fr": 11}, "first", "forced")
    with altering.editing_manifest(copy) as manifest:
        manifest.update(languages=dataclasses.asdict(languages), source_lang="en", target_lang="de")
    [answer] = token_ids_from_node(copy, [["Go.", {"targetLang": "fr"}]])
    assert "target language is fixed (de)" in answer


def test_the_types_fit_a_program():
    output("npm", "run", "check", cwd=PACKAGE)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_page_translates_in_a_worker_with_nothing_from_elsewhere(bundles, tmp_path, precision):
    bundle, sentence = bundles("en-zh", precision), "I like tea. My sister is at home."
    output("node", PACKAGE / "example/build.js", bundle, tmp_path)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, screenshot = (
            f"http://127.0.0.1:{server.server_port}/",
            ROOT / f"build/page-{precision}.png",
        )
        try:
            command = "node", PACKAGE / "test/page.js", url, sentence, screenshot
            seen = json.loads(output(*command, CHROMIUM=shutil.which("chromium")))
        finally:
            server.shutdown()
    assert seen["text"] == Translator(bundle, "cpu").translate([sentence])[0].text
    assert all(each.startswith((url, "data:", "blob:")) for each in seen["requests"])
    assert f"{url}bundle/weights.bin" in seen["requests"]
    assert seen["workers"] == [f"{url}worker.js"]
    assert seen["turns"] > 10
