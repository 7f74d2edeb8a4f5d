"""Latency and throughput on a GPU. It downloads nothing, and keeps to a time limit.

The headline cells come first, and each figure is printed and saved as soon as it is measured.
"""

import argparse
import copy
import importlib.util
import json
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from benchmarks import reference_peers as peers
from benchmarks.tables import markdown
from seqport import Translator
from seqport.bundle.manifest import Precision
from seqport.errors import first_line
from seqport.model import make_model
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.pipeline import export

EXAMPLE = Path(__file__).parents[1] / "examples/en-zh"
OURS = {"seqport": True, "seqport without CUDA graphs": False}
LOOP = "PyTorch loop"
_LENGTH = 32  # of Transformer-base's sources and outputs
_CLIENTS = 32
_SECONDS_A_FIGURE = 1.0


class Cell(NamedTuple):
    batch: int
    beams: int

    def __str__(self) -> str:
        return f"Batch {self.batch}, " + (f"{self.beams} beams" if self.beams > 1 else "greedy")


HEADLINE, OTHERS = (Cell(1, 1), Cell(64, 4)), (Cell(64, 1), Cell(256, 4))


class Figure(NamedTuple):
    table: str
    engine: str
    cell: str
    prepare: Callable[[], Callable[[], int]]  # gives a call that returns the tokens it generated


class Model:
    """One checkpoint in one precision. Each engine is built when it is first needed."""

    def __init__(self, path: Path, precision: Precision, device: str, scratch: str, **flags: Any):
        self._path, self._precision, self._device, self._flags = path, precision, device, flags
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self.translator, self.engine = cache(self._translator), cache(self._engine)

    def _translator(self, name: str) -> Translator:
        if not (bundle := self._folder / "bundle").exists():
            export(self._path, bundle, precision=self._precision, device="cpu", **self._flags)
        return Translator(bundle, self._device, cuda_graphs=OURS[name])

    def _engine(self, name: str) -> peers.Decode:
        if name in OURS:
            translate = self.translator(name).translate
            return lambda sources, beams, n: [
                result.token_ids
                for result in translate(sources, beams=beams, min_new_tokens=n, max_new_tokens=n)
            ]
        checkpoint = load_checkpoint(str(self._path), ImportOptions(**self._flags))
        dtype = torch.float16 if self._precision == "fp16" else torch.float32
        eager = copy.deepcopy(checkpoint.model).to(self._device, dtype)
        make: dict[str, Callable[..., peers.Decode]] = {
            LOOP: peers.PlainLoop,
            "Transformers generate()": peers.transformers_generate,
            "CTranslate2": partial(peers.ctranslate2_translate, folder=self._folder),
        }
        return make[name](eager, checkpoint.special_ids, self._device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=225, help="start nothing that ends later")
    parser.add_argument("--output", type=Path, default=Path("build/bench/cuda.json"))
    args = parser.parse_args()
    deadline, slowest = time.monotonic() + args.seconds, 0.0
    tables: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    gpu = torch.cuda.get_device_name(args.device) if torch.cuda.is_available() else "no GPU"
    record = {"device": gpu, "torch": torch.__version__, "tokens_a_second": tables}
    args.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for table, engine, cell, prepare in _figures(args.device, scratch):
            # The first figure of a precision exports, and so takes as long as the slowest so far.
            needed = slowest if table not in tables and "fp32" in table else 5 * _SECONDS_A_FIGURE
            if (began := time.monotonic()) + needed > deadline:
                print(f"The time is up, before {table}: {engine}, {cell}")
                break
            try:
                rate = _rate(prepare())
            except (RuntimeError, ValueError) as error:
                if engine in OURS:
                    raise
                print(f"{table}: {engine} cannot run here ({first_line(error)})")
                continue
            tables[table][engine][cell] = rate
            slowest = max(slowest, time.monotonic() - began)
            print(f"{table}: {engine}, {cell}: {rate:,.0f} tokens a second", flush=True)
            args.output.write_text(json.dumps(record, indent=2))
    print(f"\n{gpu}, PyTorch {torch.__version__}")
    for table, engines in tables.items():
        cells = list(dict.fromkeys(cell for rates in engines.values() for cell in rates))
        rows = [
            [name, *(f"{rates[c]:,.0f}" if c in rates else "" for c in cells)]
            for name, rates in engines.items()
        ]
        print(f"\n{markdown([table, *cells], rows)}")


def _figures(device: str, scratch: str) -> Iterator[Figure]:
    """In the order of their importance."""
    torch.manual_seed(0)
    weights = Path(scratch, "base.safetensors")
    safetensors.torch.save_file(make_model(32000, 32000).state_dict(), weights)
    flags = {"heads": 8, "start_id": 1, "end_id": 2}
    half, single = (Model(weights, p, device, scratch, **flags) for p in ("fp16", "fp32"))
    others = ["Transformers generate()", *["CTranslate2"] * _has("ctranslate2")]

    def fixed(model: Model, table: str, engines: list[str], cells: Any) -> Iterator[Figure]:
        for cell in cells:
            for name in engines:
                yield Figure(table, name, str(cell), partial(_fixed_lengths, model, name, cell))

    yield from fixed(half, "Transformer-base, fp16", [*OURS, LOOP], HEADLINE)
    default = Model(EXAMPLE, "fp16", device, scratch)
    for cell, beams, clients in (
        ("One at a time", 1, 1),
        ("Batched, greedy", 1, 0),
        ("Batched, 4 beams", 4, 0),
        (f"{_CLIENTS} clients, 4 beams", 4, _CLIENTS),
    ):
        for name in OURS:
            prepare = partial(_real_sentences, default, name, beams, clients)
            yield Figure("The default model on real sentences, fp16", name, cell, prepare)
    yield from fixed(half, "Transformer-base, fp16", others, HEADLINE)
    yield from fixed(half, "Transformer-base, fp16", [*OURS, LOOP, *others], OTHERS)
    yield from fixed(single, "Transformer-base, fp32", [*OURS, LOOP, *others], HEADLINE + OTHERS)


def _has(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _fixed_lengths(model: Model, engine: str, cell: Cell) -> Callable[[], int]:
    decode, rng = model.engine(engine), random.Random(0)
    sources = [rng.choices(range(4, 3000), k=_LENGTH) for _ in range(cell.batch)]
    return lambda: sum(map(len, decode(sources, cell.beams, _LENGTH)))


def _real_sentences(model: Model, engine: str, beams: int, clients: int) -> Callable[[], int]:
    """With clients, each sends one sentence and waits for it; without, all go in one call."""
    lines = (EXAMPLE / "sample.en").read_text(encoding="utf-8").splitlines()
    translate = partial(model.translator(engine).translate, beams=beams, raw=True)

    def count(some: list[str]) -> int:
        return sum(len(result.token_ids) for result in translate(some))

    def concurrently() -> int:
        with ThreadPoolExecutor(clients) as pool:
            return sum(pool.map(count, ([line] for line in lines)))

    return concurrently if clients else partial(count, lines * 8)


def _rate(call: Callable[[], int]) -> float:
    """The median of at least three calls, after two that warm up and capture."""
    call(), call()
    rates, enough = list[float](), time.perf_counter() + _SECONDS_A_FIGURE
    while len(rates) < 3 or time.perf_counter() < enough:
        began = time.perf_counter()
        rates.append(call() / (time.perf_counter() - began))
    return statistics.median(rates)


if __name__ == "__main__":
    main()
