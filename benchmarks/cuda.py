"""Latency and throughput on a GPU, at fixed output lengths. It downloads nothing."""

import argparse
import copy
import importlib.util
import json
import random
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch

from benchmarks import reference_peers as peers
from benchmarks.tables import markdown
from seqport import Translator
from seqport.arrays import Ids
from seqport.bundle.manifest import Precision
from seqport.model import make_model
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.pipeline import export

EXAMPLE = Path(__file__).parents[1] / "examples/en-zh"
PRECISIONS: tuple[Precision, ...] = "fp16", "fp32"


class Cell(NamedTuple):
    name: str
    batch: int
    beams: int
    calls: int


CELLS = (
    Cell("Batch 1, greedy", 1, 1, 8),
    Cell("Batch 64, greedy", 64, 1, 2),
    Cell("Batch 64, 4 beams", 64, 4, 2),
    Cell("Batch 256, 4 beams", 256, 4, 1),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--output", type=Path, default=Path("build/bench/cuda.json"))
    args = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        torch.manual_seed(0)
        base = Path(scratch, "base.safetensors")
        safetensors.torch.save_file(make_model(32000, 32000).state_dict(), base)
        for title, model, import_options, length in (
            ("Transformer-base", base, {"heads": 8, "start_id": 1, "end_id": 2}, 32),
            ("The default model", EXAMPLE, {}, 16),
        ):
            engines = _engines(model, import_options, args.device, Path(scratch))
            results[title] = rates = _measure(engines, length, args.repeats)
            print(f"\n{title}: tokens a second, {length} in and {length} out\n")
            print(_table(rates, length), flush=True)
    print(f"\n{torch.cuda.get_device_name(args.device)}, PyTorch {torch.__version__}")
    args.output.parent.mkdir(parents=True, exist_ok=True)
    args.output.write_text(json.dumps(results, indent=2))


def _engines(
    model: Path, import_options: Any, device: str, scratch: Path
) -> dict[str, peers.Decode]:
    checkpoint, engines = load_checkpoint(str(model), ImportOptions(**import_options)), {}
    for precision in PRECISIONS:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        export(model, folder / "bundle", precision=precision, device=device, **import_options)
        for name, graphs in ("seqport", True), ("seqport without CUDA graphs", False):
            translator = Translator(folder / "bundle", device, cuda_graphs=graphs)
            engines[f"{name}, {precision}"] = _seqport(translator)
        dtype = torch.float16 if precision == "fp16" else torch.float32
        eager = copy.deepcopy(checkpoint.model).to(device, dtype), checkpoint.special_ids, device
        engines[f"PyTorch loop, {precision}"] = peers.PlainLoop(*eager)
        engines[f"Transformers generate(), {precision}"] = peers.transformers_generate(*eager)
        if importlib.util.find_spec("ctranslate2"):
            engines[f"CTranslate2, {precision}"] = peers.ctranslate2_translate(*eager, folder)
    return engines


def _seqport(translator: Translator) -> peers.Decode:
    def decode(sources: Sequence[Ids], beams: int, length: int) -> list[list[int]]:
        lengths = {"min_new_tokens": length, "max_new_tokens": length}
        results = translator.translate(sources, translator.options.replace(beams=beams, **lengths))
        return [result.token_ids for result in results]

    return decode


def _measure(engines: dict[str, peers.Decode], length: int, repeats: int) -> dict[str, list[float]]:
    """Median tokens a second. Engines take turns, and each one's first turn is a warm-up."""
    rng, rates = random.Random(0), {name: list[float]() for name in engines}
    for cell in CELLS:
        seconds = {name: list[float]() for name in engines}
        for _ in range(1 + repeats):
            sources = [rng.choices(range(4, 3000), k=length) for _ in range(cell.batch)]
            for name, decode in engines.items():
                began = time.perf_counter()
                outputs = [decode(sources, cell.beams, length) for _ in range(cell.calls)]
                seconds[name].append((time.perf_counter() - began) / cell.calls)
                assert {len(ids) for ids in outputs[0]} == {length}, name
        for name, times in seconds.items():
            rates[name].append(cell.batch * length / statistics.median(times[1:]))
    return rates


def _table(rates: dict[str, list[float]], length: int) -> str:
    rows = [
        [name, f"{1000 * length / row[0]:.1f}", *(f"{rate:,.0f}" for rate in row)]
        for name, row in rates.items()
    ]
    return markdown(["Engine", "Latency, ms", *(cell.name for cell in CELLS)], rows)


if __name__ == "__main__":
    main()
