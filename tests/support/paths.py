import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/en-zh"
FIXTURES = ROOT / "tests/fixtures"
TINY = FIXTURES / "reference/tiny.safetensors"
SAMPLE = (EXAMPLE / "sample.en").read_text(encoding="utf-8").splitlines()
REFERENCES = (EXAMPLE / "sample.ref1.zh").read_text(encoding="utf-8").splitlines()
SAMPLE_SET = [
    *("--source", EXAMPLE / "sample.en"),
    *("--reference", EXAMPLE / "sample.ref1.zh", "--reference", EXAMPLE / "sample.ref2.zh"),
]


def corpus(name):
    """A file of the public corpora, which are not part of this repository."""
    path = Path(os.environ.get("SEQPORT_DATA") or ROOT / "data", name)
    if not path.exists():
        pytest.skip(f"needs {name}: set DATA to the corpora's folder (see docs/development.md)")
    return path


SEVERAL_SENTENCES = [
    "I like tea. Where is the station?",
    "Mr. Smith is here.  Go home!",
    "I like tea. it is good.",
    "I like tea.It is good.",
    "She lives in the U.S. He likes tea.",
    "1. Go.",
    "42",
]
# Each text's sentences, which the C library and the npm package must both find.
SENTENCES = [
    ["Take vitamin C.", "It helps."],
    ["I live on Main St.", "The shop is near St. Paul's."],
    ["So do I.", "My sister does not."],
    ["J. K. Rowling met John F. A. Smith.", "Ask Dr. He about it."],
    ["He lives in the U.S.", "Where is the U.S. Senate?"],
    ["It ended at 6 a.m.", "Tom left at 3 p.m. Monday."],
    ["The sun is out.", ":) We go swimming."],
    ["(The door was open.)", "We went in."],
    ["**Warning.**", "The floor is wet."],
    ["I am 25.", "Tom solved it for x.", "Mary did not."],
    ["Am 3. Mai kam z. B. Tom nach Hause.", "Es regnete."],
    ["मैं घर हूँ।", "तुम कहाँ हो?"],
    ["كيف حالك؟", "أنا بخير."],
    ["میں گھر ہوں۔", "تم کہاں ہو؟"],
    ["እኔ ቤት ነኝ።", "አንተ የት ነህ"],
    ["我饿了。", "你呢？"],
]
