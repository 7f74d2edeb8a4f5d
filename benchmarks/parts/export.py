"""What it costs to export in int8. It exports afresh, and the other parts use the results."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import conversions
from benchmarks.parts.bench import Bench
from benchmarks.tables import streamed
from benchmarks.workloads import BART, T5


def run(bench: Bench) -> Iterator[str]:
    header = ["Model and tool", "Seconds", "Peak MB"]
    rows = ([name, f"{cost.seconds:.0f}", f"{cost.peak_mb:,.0f}"] for name, cost in _costs(bench))
    yield from streamed("Exporting in int8, one run", header, rows)


def _costs(bench: Bench) -> Iterator[tuple[str, conversions.Cost]]:
    for model in T5, BART:
        if (name := Path(model).name) not in bench.models:
            continue
        _download(model)
        yield f"{name}: CTranslate2's converter", conversions.convert(bench.folder, model, "int8")
        yield f"{name}: seqport export", conversions.export(bench.folder, model, "int8")
        if bench.earlier:
            cost = conversions.export(bench.folder, model, "int8", bench.earlier)
            yield f"{name}: seqport export at {bench.earlier.name}", cost


def _download(model: str) -> None:
    """The first tool would otherwise be timed with the download."""
    from huggingface_hub import hf_hub_download

    hf_hub_download(model, "model.safetensors")
