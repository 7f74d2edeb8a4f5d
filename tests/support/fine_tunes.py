"""What fine-tuning does to a checkpoint: added tokens, and adapters."""

import peft
import torch
import transformers

from seqport.bundle.manifest import Origin
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.pipeline import _describe, _Request
from seqport.text.codec import Codec

LINES = "<formal> I like Zorblax.", "Zorblax<formal>Zorblaxes  are <formal> <formal>", "aZorblax b"


def load(folder):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder, dtype=torch.float32)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def add_tokens(model, tokenizer, special=("<formal>",), ordinary=("Zorblax",)):
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.add_tokens(list(ordinary))
    torch.manual_seed(0)
    model.resize_token_embeddings(1 + max(tokenizer.get_vocab().values()), mean_resizing=False)


def with_added_tokens(checkpoint, folder, **tokens):
    model, tokenizer = load(checkpoint)
    add_tokens(model, tokenizer, **tokens)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@torch.no_grad()
def adapted(model, config):
    """A fresh adapter changes nothing, so its weights are moved as training would."""
    torch.manual_seed(0)
    model = peft.get_peft_model(model, config)
    for weight in model.parameters():
        if weight.requires_grad:
            weight += 0.2 * torch.randn_like(weight)
    return model.eval()


def codec_of(folder, **flags):
    """The text side that a bundle of this checkpoint would have."""
    checkpoint = load_checkpoint(folder, ImportOptions(**flags))
    request = _Request("fp32", None, {}, {}, "cpu", 1)
    return Codec(checkpoint.files, _describe(checkpoint, Origin("", "", 0), request))
