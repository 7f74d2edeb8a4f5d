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
# A language, and the sentences that must be found when they are joined by spaces.
SENTENCES = [
    ("en", ["Take vitamin C.", "It helps."]),
    ("en", ["I live on Main St.", "The shop is near St. Paul's."]),
    ("en", ["So do I.", "My sister does not."]),
    ("en", ["J. K. Rowling met John F. A. Smith.", "Ask Dr. He about it."]),
    ("en", ["He lives in the U.S.", "Where is the U.S. Senate?"]),
    ("en", ["It ended at 6 a.m.", "Tom left at 3 p.m. Monday."]),
    ("en", ["The sun is out.", ":) We go swimming."]),
    ("en", ["I am 25.", "Tom solved it for x.", "Mary did not."]),
    ("en", ["Take 2 tbsp. of salt.", "Bought it for approx. 20 dollars.", "See No. 5 first."]),
    ("en", ["love it.", "fits well.", "we use it e.g. at home, etc. and so on."]),
    ("en", ["She studies art.", "Mary may.", "Tom said no.", "Ann left."]),
    (
        "de",
        ["Am 3. Mai kam z. B. Tom nach Hause.", "Es kostet 5 Mio. Euro inkl. MwSt.", "Er ging."],
    ),
    ("fr", ["M. Dupont arrive à 5 h env. ce soir.", "Il pleut !", "« Vraiment ? »", "Oui."]),
    ("spa_Latn", ["La Sra. García vive en la avda. Mayor.", "Está bien.", "¿Y tú?"]),
    ("ru", ["Он живёт на ул. Ленина, д. 5.", "Это стоит 3 тыс. рублей."]),
    ("hi", ["मैं घर हूँ।", "तुम कहाँ हो?"]),
    ("ar", ["كيف حالك؟", "أنا بخير."]),
    ("ur", ["میں گھر ہوں۔", "تم کہاں ہو؟"]),
    ("am", ["እኔ ቤት ነኝ።", "አንተ የት ነህ።"]),
    ("zh", ["我饿了。", "你呢？"]),
]
