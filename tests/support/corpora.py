import torch
import transformers

from seqport.text.lines import read_lines
from tests.support.paths import corpus

T5_PREFIX = "translate English to German: "


def lines(name, count=None):
    """All of a corpus file, or `count` lines spread evenly over it."""
    every = list(read_lines(corpus(name)))
    return [every[i * len(every) // count] for i in range(count)] if count else every


def generated(name, texts, batch=32, **settings):
    """Transformers from text to ids, with no code of ours: no start id, end id or padding."""
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    order, outputs = sorted(range(len(texts)), key=lambda i: len(texts[i])), {}
    for start in range(0, len(order), batch):
        part = order[start : start + batch]
        source = tokenizer([texts[i] for i in part], padding=True, return_tensors="pt")
        for i, row in zip(part, model.generate(**source, **settings)[:, 1:].tolist(), strict=True):
            outputs[i] = row[: [*row, tokenizer.eos_token_id].index(tokenizer.eos_token_id)]
    return [outputs[i] for i in range(len(texts))]


def share_equal(ours, theirs):
    return sum(a == b for a, b in zip(ours, theirs, strict=True)) / len(theirs)
