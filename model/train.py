"""Training the reference Transformer on parallel text."""

import io
import logging
import math
import random
from collections.abc import Iterator, Sequence
from pathlib import Path

import safetensors.torch
import torch
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from torch import Tensor
from tqdm import tqdm

from seqport.arrays import Ids, pad
from seqport.bundle import records
from seqport.bundle.files import replacing_folder
from seqport.errors import SeqportError, first_line
from seqport.model import folder
from seqport.model.transformer import PAD_ID, Transformer, make_model
from seqport.options import Recipe
from seqport.progress import is_quiet
from seqport.text.lines import read_parallel

log = logging.getLogger(__name__)

MAX_TOKENS = 256
WARM_UP = 0.08  # of all steps
LABEL_SMOOTHING = 0.1

Pair = tuple[Ids, Ids]


def train(
    source: Path,
    target: Path,
    output: Path,
    recipe: Recipe,
    source_lang: str | None = None,
    target_lang: str | None = None,
) -> None:
    """Learn two vocabularies and a model, and write them as a folder that `export` takes."""
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise SeqportError(f"{output} already exists; train writes a new folder")
    sources, targets = read_parallel([source, target])
    source_vocab = _learn_vocabulary(source, sources, recipe.source_pieces, "nmt_nfkc")
    # Normalising the target would turn full-width punctuation into ASCII.
    target_vocab = _learn_vocabulary(target, targets, recipe.target_pieces, "identity")
    pairs = _usable_pairs(
        source_vocab.encode(sources, add_eos=True),
        target_vocab.encode(targets, add_bos=True, add_eos=True),
    )
    torch.manual_seed(recipe.seed)
    shape = recipe.d_model, recipe.heads, recipe.d_ff, recipe.layers
    model = make_model(len(source_vocab), len(target_vocab), *shape)
    with replacing_folder(output) as staged:
        _fit(model, pairs, recipe)
        weights = {name: tensor.half().cpu() for name, tensor in model.state_dict().items()}
        (staged / folder.WEIGHTS).write_bytes(safetensors.torch.save(weights))
        (staged / folder.SOURCE_VOCAB).write_bytes(source_vocab.serialized_model_proto())
        (staged / folder.TARGET_VOCAB).write_bytes(target_vocab.serialized_model_proto())
        settings = folder.Settings(recipe.heads, source_lang, target_lang)
        (staged / folder.SETTINGS).write_text(
            records.dumps(settings, folder.FORMAT_VERSION), encoding="utf-8", newline="\n"
        )


def _learn_vocabulary(
    path: Path, lines: list[str], pieces: int, normalization: str
) -> SentencePieceProcessor:
    proto = io.BytesIO()
    try:
        SentencePieceTrainer.train(
            sentence_iterator=iter(lines),
            model_writer=proto,
            model_type="bpe",
            vocab_size=pieces,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name=normalization,
            pad_id=PAD_ID,
            unk_id=1,
            bos_id=2,
            eos_id=3,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        reason = first_line(error).rpartition("] ")[2] or "it has no text"
        raise SeqportError(f"{path}: cannot learn {pieces} pieces: {reason}") from error
    return SentencePieceProcessor(model_proto=proto.getvalue())


def _usable_pairs(sources: Sequence[Ids], targets: Sequence[Ids]) -> list[Pair]:
    pairs = [
        (source, target)
        for source, target in zip(sources, targets, strict=True)
        if 1 < len(source) <= MAX_TOKENS and 2 < len(target) <= MAX_TOKENS
    ]
    if not pairs:
        raise SeqportError(f"every pair has a side that is blank or over {MAX_TOKENS} tokens")
    if skipped := len(sources) - len(pairs):
        log.warning("skipped %d pairs with a side blank or over %d tokens", skipped, MAX_TOKENS)
    return pairs


def _fit(model: Transformer, pairs: list[Pair], recipe: Recipe) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device).train()
    steps = recipe.epochs * math.ceil(len(pairs) / recipe.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.learning_rate, betas=(0.9, 0.98))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (WARM_UP * steps), 1) * (1 - step / steps)
    )
    progress = tqdm(_batches(pairs, recipe), "training", steps, unit="step", disable=is_quiet())
    for source, target in progress:
        loss = _loss(model, source.to(device), target.to(device))
        if not loss.isfinite():
            raise SeqportError("training diverged; lower --learning-rate")
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        progress.set_postfix(loss=f"{loss.item():.2f}", refresh=False)


def _loss(model: Transformer, source: Tensor, target: Tensor) -> Tensor:
    logits, expected = model(source, target[:, :-1]), target[:, 1:]
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1),
        expected.flatten(),
        ignore_index=PAD_ID,
        label_smoothing=LABEL_SMOOTHING,
    )


def _batches(pairs: list[Pair], recipe: Recipe) -> Iterator[tuple[Tensor, Tensor]]:
    """Batches of roughly equal lengths, drawn anew each epoch."""
    rng = random.Random(recipe.seed)
    for _ in range(recipe.epochs):
        ordered = sorted(pairs, key=lambda pair: len(pair[0]) + len(pair[1]) + rng.uniform(0, 6))
        starts = range(0, len(ordered), recipe.batch_size)
        for start in rng.sample(starts, len(starts)):
            sources, targets = zip(*ordered[start : start + recipe.batch_size], strict=True)
            yield torch.from_numpy(pad(sources)[0]), torch.from_numpy(pad(targets)[0])
