"""The report's latency and throughput, beside other engines. The headline figures come first."""

import copy
import importlib.util
import multiprocessing
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor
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
FUSED, LOOP, GENERATE, CT2 = "seqport", "PyTorch loop", "Transformers generate()", "CTranslate2"
OURS: dict[str, dict[str, bool]] = {
    FUSED: {},
    "seqport without its kernels": {"kernels": False},
    "seqport without CUDA graphs": {"cuda_graphs": False},
}
_CLIENTS = 32
_SECONDS_A_FIGURE = 0.5


class Cell(NamedTuple):
    batch: int
    beams: int
    source: int = 32
    output: int = 32

    def __str__(self) -> str:
        search = f"{self.beams} beams" if self.beams > 1 else "greedy"
        return f"Batch {self.batch}, {search}" + (", long" if self.source > 32 else "")


HEADLINE = Cell(1, 1), Cell(64, 4)
OTHERS = Cell(1, 4), Cell(64, 1), Cell(256, 4), Cell(8, 4, source=500, output=100)


class Figure(NamedTuple):
    table: str
    engine: str
    cell: str
    prepare: Callable[[], Callable[[], int]]  # gives a call that returns the tokens it generated


class Model:
    """One checkpoint in one precision. Each engine is built when it is first needed."""

    def __init__(self, path: Path, precision: Precision, device: str, folder: Path, **flags: Any):
        self._path, self._precision, self._device, self._flags = path, precision, device, flags
        self._folder = folder
        self.translator, self.engine = cache(self._translator), cache(self._engine)

    def export_in(self, pool: ProcessPoolExecutor) -> Future[Any]:
        settings = {"precision": self._precision, "device": "cpu", **self._flags}
        self._exported = pool.submit(export, self._path, self._folder / "bundle", **settings)
        return self._exported

    def _translator(self, name: str) -> Translator:
        self._exported.result()
        return Translator(self._folder / "bundle", self._device, None, **OURS[name])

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
            GENERATE: peers.transformers_generate,
            CT2: partial(peers.ctranslate2_translate, folder=self._folder),
        }
        return make[name](eager, checkpoint.special_ids, self._device)


class Models:
    """Transformer-base with random weights, and the default model."""

    def __init__(self, scratch: Path, device: str) -> None:
        self._weights = weights = scratch / "base.safetensors"
        flags: dict[str, Any] = {"heads": 8, "start_id": 1, "end_id": 2}
        self.half = Model(weights, "fp16", device, scratch / "half", **flags)
        self.single = Model(weights, "fp32", device, scratch / "single", **flags)
        self.default = Model(EXAMPLE, "fp16", device, scratch / "default")

    def start_exporting(self) -> None:
        """In other processes, while the values are checked."""
        torch.manual_seed(0)
        safetensors.torch.save_file(make_model(32000, 32000).state_dict(), self._weights)
        threads = max(1, torch.get_num_threads() // 4)
        context = multiprocessing.get_context("spawn")
        self._pool = ProcessPoolExecutor(3, context, torch.set_num_threads, (threads,))
        for model in self.half, self.single, self.default:
            model.export_in(self._pool)

    def wait(self) -> None:
        self._pool.shutdown()


def measure(models: Models, seconds: float, save: Callable[[str], object]) -> bool:
    """Return whether seqport ran everywhere that it was asked to."""
    models.wait()  # so that the machine is idle
    torch.backends.cuda.enable_cudnn_sdp(False)  # at these sizes, the peers are quicker without it
    tables: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    deadline, notes, failed = time.monotonic() + seconds, [], set()
    for table, engine, cell, prepare in _figures(models):
        if time.monotonic() > deadline:
            notes.append(f"The time ran out before {table}: {engine}, {cell}.")
            break
        if (table, engine) in failed:
            continue
        try:
            rate = tables[table][engine][cell] = _rate(prepare())
            print(f"{table}: {engine}, {cell}: {rate:,.0f} tokens a second", flush=True)
        except Exception as error:
            failed.add((table, engine))
            notes.append(f"{table}: {engine} cannot run here ({first_line(error):.200}).")
        save(_describe(tables, notes))
    if not importlib.util.find_spec("seqport_kernels"):
        notes.append("seqport-kernels is not installed, so every figure is without it.")
    save(_describe(tables, notes))
    return not any(engine in OURS for _, engine in failed)


def _describe(tables: dict[str, dict[str, dict[str, float]]], notes: list[str]) -> str:
    parts = ["In tokens a second. Each figure is the median of whole calls, after two to warm up."]
    for table, engines in tables.items():
        cells = list(dict.fromkeys(cell for rates in engines.values() for cell in rates))
        rows = [
            [name, *(f"{rates[c]:,.0f}" if c in rates else "" for c in cells)]
            for name, rates in engines.items()
        ]
        for peer in (name for name in (LOOP, CT2) if name in engines and FUSED in engines):
            ours, theirs = engines[FUSED], engines[peer]
            leads = (
                f"{ours[c] / theirs[c]:.1f}" if c in ours and c in theirs else "" for c in cells
            )
            rows.append([f"seqport over {peer}", *leads])
        parts.append(markdown([table, *cells], rows))
    return "\n\n".join(parts + notes)


def _figures(models: Models) -> Iterator[Figure]:
    """In the order of their importance."""

    def fixed(model: Model, precision: str, engines: list[str], cells: Any) -> Iterator[Figure]:
        for cell in cells:
            for name in engines:
                prepare = partial(_fixed_lengths, model, name, cell)
                yield Figure(f"Transformer-base, {precision}", name, str(cell), prepare)

    yield from fixed(models.half, "fp16", [*OURS, LOOP], HEADLINE + OTHERS)
    for cell, beams, clients in (
        ("One at a time", 1, 1),
        ("Batched, greedy", 1, 0),
        ("Batched, 4 beams", 4, 0),
        (f"{_CLIENTS} clients, 4 beams", 4, _CLIENTS),
    ):
        for name in OURS:
            prepare = partial(_real_sentences, models.default, name, beams, clients)
            yield Figure("The default model on real sentences, fp16", name, cell, prepare)
    yield from fixed(models.single, "fp32", [FUSED, LOOP], HEADLINE)
    yield from fixed(models.half, "fp16", [GENERATE], HEADLINE)
    if importlib.util.find_spec("ctranslate2"):
        yield from fixed(models.half, "fp16", [CT2], HEADLINE + OTHERS)


def _fixed_lengths(model: Model, engine: str, cell: Cell) -> Callable[[], int]:
    decode, rng = model.engine(engine), random.Random(0)
    sources: Sequence[list[int]] = [
        rng.choices(range(4, 3000), k=cell.source) for _ in range(cell.batch)
    ]
    return lambda: sum(map(len, decode(sources, cell.beams, cell.output)))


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
    for _ in range(2):
        call()
    rates, enough = list[float](), time.perf_counter() + _SECONDS_A_FIGURE
    while len(rates) < 3 or time.perf_counter() < enough:
        began = time.perf_counter()
        rates.append(call() / (time.perf_counter() - began))
    return statistics.median(rates)
