"""A multilingual bundle under requests for eight language pairs, beside requests for one."""

import contextlib
import itertools
import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor

from benchmarks import contenders, servers
from benchmarks.workloads import EXAMPLE
from seqport import Translator

# M2M100's layout at about t5-small's size. Its weights are random, so the length is fixed.
_SIZES: dict[str, Any] = {"d_model": 512, "max_position_embeddings": 256, "vocab_size": 32_000}
_EACH_STACK: dict[str, Any] = {"layers": 6, "attention_heads": 8, "ffn_dim": 2048}
_LENGTH = {"min_new_tokens": 24, "max_new_tokens": 24}
_PAIRS = [pair for code in ("de", "fr", "ja", "zh") for pair in (("en", code), (code, "en"))]
_CLIENTS, _REQUESTS = 32, 256

Ask = Callable[[str, dict[str, Any]], object]  # translates a line, with these search options


def rows(output: Path, threads: int, repeats: int) -> Iterator[list[str]]:
    """Each client sends one line at a time, and the requests take the pairs in turn."""
    bundle = Path(contenders.seqport(output, "int8", threads, _checkpoint(output)).model)
    for name, service in ("Python", _library), ("seqport serve", _server):
        with service(bundle, threads) as ask:
            _rate(ask, _PAIRS)  # to warm up
            rates = [(_rate(ask, _PAIRS[:1]), _rate(ask, _PAIRS)) for _ in range(repeats)]
        one, eight = map(statistics.median, zip(*rates, strict=True))
        yield [
            f"{name}, {_CLIENTS} clients, one language pair and eight, lines a second",
            f"{one:.1f}, {eight:.1f} ({eight / one:.0%})",
        ]


def _rate(ask: Ask, pairs: list[tuple[str, str]]) -> float:
    sample = (EXAMPLE / "sample.en").read_text(encoding="utf-8").splitlines()
    lines = itertools.islice(itertools.cycle(sample), _REQUESTS)
    options = [{"source_lang": a, "target_lang": b, **_LENGTH} for a, b in pairs]
    began = time.perf_counter()
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(ask, lines, itertools.cycle(options)))
    return _REQUESTS / (time.perf_counter() - began)


@contextlib.contextmanager
def _library(bundle: Path, threads: int) -> Iterator[Ask]:
    """Lines are raw here and in the server, or the checks would retry the random outputs."""
    with Translator(bundle, "cpu", threads) as translator:
        yield lambda line, options: translator.translate([line], raw=True, **options)


@contextlib.contextmanager
def _server(bundle: Path, threads: int) -> Iterator[Ask]:
    with servers.serving(bundle, threads, "--raw") as (url, _):
        yield partial(servers.generate, url)


def _checkpoint(output: Path) -> Path:
    import torch
    import transformers

    folder = output / "m2m100-random"
    if not (folder / "model.safetensors").exists():
        folder.mkdir(parents=True, exist_ok=True)
        proto = shutil.copy(EXAMPLE / "source.model", folder / "sentencepiece.bpe.model")
        model = SentencePieceProcessor(str(proto))
        pieces = ["<s>", "<pad>", "</s>", "<unk>", *map(model.id_to_piece, range(len(model)))]
        vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
        (folder / "vocab.json").write_text(json.dumps(vocabulary))
        (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "M2M100Tokenizer"}')
        stacks = itertools.product(("encoder", "decoder"), _EACH_STACK.items())
        sizes = _SIZES | {f"{stack}_{name}": size for stack, (name, size) in stacks}
        torch.manual_seed(0)
        config = transformers.M2M100Config(**sizes)
        transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return folder
