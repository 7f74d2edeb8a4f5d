"""Seeded checkpoints of a few thousand weights, saved by the library that defines them."""

import io
import random

import torch
import transformers
from sentencepiece import SentencePieceTrainer

from tests.support.paths import SAMPLE


def sentencepiece(lines=SAMPLE, size=90, **settings):
    proto = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=proto,
        vocab_size=size,
        character_coverage=1.0,
        minloglevel=2,
        num_threads=1,
        **settings,
    )
    return proto.getvalue()


@torch.no_grad()
def randomize(model, seed=0):
    """Fresh models have zero biases and unit norms, which would hide a lost or misplaced one."""
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in model.named_parameters():
        noise = torch.randn(tensor.shape, generator=generator)
        if tensor.dim() > 1:
            tensor.copy_(noise / tensor.shape[-1] ** 0.5)
        else:
            tensor.copy_(0.2 * noise + ("norm" in name and name.endswith("weight")))
    return model.eval()


def t5(folder, **changes):
    sizes = {
        "vocab_size": 96,
        "d_model": 24,
        "d_kv": 8,
        "num_heads": 4,
        "d_ff": 40,
        "num_layers": 2,
    }
    config = transformers.T5Config(
        **(sizes | changes), relative_attention_max_distance=24, decoder_start_token_id=0
    )
    model = randomize(transformers.T5ForConditionalGeneration(config), seed=1)
    with torch.no_grad():
        model.shared.weight *= 4
        model.decoder.final_layer_norm.weight *= 2 * torch.tensor([1, -1]).repeat(12)
        model.shared.weight[config.eos_token_id] *= 2.5  # so that outputs end, at mixed lengths
    model.save_pretrained(folder)
    (folder / "spiece.model").write_bytes(sentencepiece(pad_id=0, eos_id=1, unk_id=2, bos_id=-1))
    return folder


def sources(count, vocabulary, longest=20, seed=0):
    rng = random.Random(seed)
    return [rng.choices(range(3, vocabulary), k=rng.randint(1, longest)) for _ in range(count)]


def overflowing_t5(folder, weight="layer.2.DenseReluDense.wo", factor=4e7):
    """One sublayer's output passes 65,504, as the real T5's does, and by default far more."""
    model = transformers.T5ForConditionalGeneration.from_pretrained(t5(folder))
    model.get_parameter(f"decoder.block.0.{weight}.weight").data *= factor
    model.save_pretrained(folder)
    return folder
