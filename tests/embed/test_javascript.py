"""The npm package under Node, and the example page in Chromium, against the Python driver."""

import functools
import http.server
import json
import shutil
import threading

import pytest

from seqport import Translator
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
        *((name, "fp32") for name in QUICK),
        *(
            pytest.param(name, "fp32", marks=pytest.mark.full)
            for name in FAMILIES
            if name not in QUICK and not name.startswith("torch")
        ),
    ],
)
def test_the_self_test_passes_and_text_is_pythons(bundles, name, precision):
    translator = Translator(bundle := bundles(name, precision), "cpu", kernels=False)
    got = from_node(bundle, LINES, raw=True, beams=2, maxNewTokens=12)
    if "generate.onnx" not in translator.manifest.files:
        assert "has no generate.onnx" in got
        return
    expected = translator.translate(LINES, raw=True, beams=2, max_new_tokens=12)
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


def test_the_types_fit_a_program():
    output("npm", "run", "check", cwd=PACKAGE)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_the_page_translates_with_nothing_from_elsewhere(bundles, tmp_path, precision):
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
