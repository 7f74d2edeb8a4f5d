"""Comparing the npm package's SentencePiece with Python's, on seeded random texts and ids."""

import json
import random

import msgspec

from seqport.text.tokenizers import RenumberedPieces, SentencePieces
from tests.support.embedding import output
from tests.support.paths import REFERENCES, ROOT, SAMPLE

SYMBOLS = ["<sep>", "<sep>>", "ing", "ﬁx", "①", "a b", "\n", "🙂🙂", "▁▁", "的人"]
SCRIPTS = [
    *("Größe straße café naïve", "Привет, как дела?", "مرحبا بالعالم", "नमस्ते दुनिया"),
    *("こんにちは ｶﾞｽ 世界", "안녕하세요 한", "สวัสดีครับ", "aaaa aaaaaaa ---- ..... 0000"),
]
ODDITIES = [
    *("麒", "麒麟麒", "𠮷", "🙂", "👩‍👩‍👧", "🇩🇪", "\ufffd", "\ufffd\ufffd", "\ufeff", "\u200b"),
    *("\0", "\x01", "\x1c", "\x7f", "\x85", "\t", "\r\n", "\u00a0", "\u3000", "\u2028", "\u00ad"),
    *(" ", "  ", "▁", " ▁ ", "e\u0301", "\u0301", "¨", "ﬁ", "㍿", "ﷺ", "½", "Ａ"),
    *("<unk>", "<s>", "</s>", "<pad>", "<0x41>", "\0<unk>", "__proto__", "constructor"),
]


def random_texts(count, extra=(), seed=0):
    rng, odd = random.Random(seed), [*ODDITIES, *SYMBOLS, *extra]

    def part():
        kind = rng.random()
        if kind < 0.4:
            return rng.choice(odd)
        if kind < 0.5:
            return chr(rng.choice([rng.randrange(0x3400), rng.randrange(0xE000, 0x20000)]))
        line = rng.choice(rng.choice([SAMPLE, REFERENCES, SCRIPTS]))
        start = rng.randrange(len(line))
        return line[start : start + rng.randrange(1, 20)]

    return [*odd, *("".join(part() for _ in range(rng.randrange(12))) for _ in range(count))]


def assert_same_as_python(folder, vocabulary, texts, seed=0):
    """Besides each text's ids, random ones are decoded. Low ids are the special pieces."""
    kind = RenumberedPieces if vocabulary.pieces else SentencePieces
    names = filter(None, [vocabulary.file, vocabulary.pieces])
    files = {name: (folder / name).read_bytes() for name in names}
    python, rng = kind(files, folder / vocabulary.file, vocabulary), random.Random(seed)
    encoded = [python.encode(text) for text in texts]
    common = [*range(20), *python.encode("a ▁ 麒"), *(t.id for t in vocabulary.added_tokens[:9])]
    pools = common, range(300), range(vocabulary.size + 2)
    ids = encoded + [
        [rng.choice(rng.choice(pools)) for _ in range(rng.randrange(8))] for _ in texts
    ]
    request = {"folder": str(folder), "vocabulary": vocabulary, "texts": texts, "ids": ids}
    script = ROOT / "embed/js/test/tokenize.js"
    got = json.loads(output("node", script, text=msgspec.json.encode(request)))
    encodings = zip(texts, encoded, got["ids"], strict=True)
    assert [text[:200] for text, ours, theirs in encodings if ours != theirs] == []
    decoded = (python.decode(each, mark_unknown=True) for each in ids)
    decodings = zip(decoded, got["texts"], strict=True)
    assert [(ours[:200], theirs[:200]) for ours, theirs in decodings if ours != theirs] == []
