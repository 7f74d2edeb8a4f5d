"""A model trained with eole or OpenNMT-py, with its vocabulary. The toolkit must be installed.

CHECKPOINT=run/model seqport export examples/opennmt.py:eole -o bundle
CHECKPOINT=run/model_step_9000.pt seqport export examples/opennmt.py:opennmt_py -o bundle
"""

import argparse
import os
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from seqport import SeqportError
from seqport.model import CustomModel, TokenList

ONLY_IN_TRAINING = {"filtertoolong", "filtertooshort", "clean", "switchout", "tokendrop"}
SUBWORD = re.compile("^▁|￭|.@@$")  # the marks of SentencePiece, OpenNMT's tokenizer and BPE


def eole() -> CustomModel:
    from eole.config.run import PredictConfig
    from eole.models.model import EncoderDecoderModel

    config = PredictConfig(
        model_path=checkpoint(), src="", compute_dtype="fp32", self_attn_backend="pytorch"
    )
    model, vocabs, _ = EncoderDecoderModel.for_inference(config, device_id=-1)

    def forward(source: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        if target.shape[1] == 1:  # eole would take it for a step, and look for a cache
            return forward(source, one_longer(target), mask)[:, :1]
        source = source.masked_fill(~mask, model.src_pad_idx)
        return model.generator(model(source, one_longer(target), mask.sum(1)).dec_out)

    pieces = config.transforms_configs.sentencepiece
    return CustomModel.from_module(model, forward, **token_lists(vocabs, config.transforms, pieces))


def opennmt_py() -> CustomModel:
    from onmt.model_builder import load_test_model

    settings = {"quant_type": "", "quant_layers": [], "world_size": 1, "gpu": -1, "gpu_ranks": []}
    options = argparse.Namespace(models=[checkpoint()], precision="fp32", **settings)
    with torch.serialization.safe_globals([argparse.Namespace]):
        vocabs, model, saved = load_test_model(options)
    pad_id = vocabs["src"]["<blank>"]

    def forward(source: Tensor, target: Tensor, mask: Tensor) -> Tensor:
        source = source.masked_fill(~mask, pad_id)
        hidden, _ = model(source[..., None], one_longer(target)[..., None], mask.sum(1))
        return model.generator(hidden)

    return CustomModel.from_module(
        model, forward, **token_lists(vocabs, saved._all_transform, saved)
    )


def checkpoint() -> str:
    if not os.path.exists(path := os.environ.get("CHECKPOINT", "")):
        raise SeqportError("set CHECKPOINT to the path of the model")
    return os.path.abspath(path)


def one_longer(target: Tensor) -> Tensor:
    """Both toolkits drop the last token of a target."""
    return torch.cat([target, target[:, -1:]], dim=1)


def token_lists(vocabs: Any, transforms: Iterable[str], pieces: Any) -> dict[str, Any]:
    """Refuse what would give the model other tokens than it was trained on."""
    if others := set(transforms) - ONLY_IN_TRAINING - {"sentencepiece"}:
        raise SeqportError(f"this example does not apply the transforms {sorted(others)}")
    if vocabs["decoder_start_token"] != "<s>":
        raise SeqportError("this example takes <s> to be the decoder's first token")
    source = target = None
    if "sentencepiece" in transforms:
        if pieces.src_vocab_threshold:
            raise SeqportError("this example does not apply src_vocab_threshold")
        source = pieces.src_subword_model
        target = pieces.tgt_subword_model or source
    elif any(map(SUBWORD.search, [*vocabs["src"].ids_to_tokens, *vocabs["tgt"].ids_to_tokens])):
        raise SeqportError(
            "the vocabulary holds subwords, but the checkpoint names no sentencepiece transform; "
            "give each TokenList the model that made them"
        )
    return {
        "source_vocab": TokenList(vocabs["src"].ids_to_tokens, source),
        "target_vocab": TokenList(vocabs["tgt"].ids_to_tokens, target),
    }
