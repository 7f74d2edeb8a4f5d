"""seqport's lead over CTranslate2 at its best setting, model by model, in int8."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks import contenders, random_marian
from benchmarks.contenders import Contender
from benchmarks.parts.bench import Bench
from benchmarks.racing import race
from benchmarks.tables import streamed
from benchmarks.trial import Job, tokenizer_in
from benchmarks.workloads import BART, CELLS, T5, spread
from seqport.bundle.manifest import Manifest
from seqport.text.codec import Codec


class Model(NamedTuple):
    checkpoint: str
    sources: tuple[int, ...]  # in each of the cells
    tokens_out: int | None = None  # None leaves the length to the model
    lines_a_source: int = 1


MODELS = {
    Path(model.checkpoint).name: model
    for model in (
        Model(T5, tuple(count for count, _, _ in CELLS.values())),
        Model("google/flan-t5-small", (40, 256, 96), 24),
        Model(random_marian.NAME, (32, 256, 64), 24),
        Model("google/flan-t5-base", (12, 64, 32), 24),
        Model(BART, (2, 6, 4), 48, lines_a_source=25),
    )
}
_HEADER = (
    *("Model and job", "Lead", "seqport", "CTranslate2"),
    *("Sources with the same ids", "Tokens out of each", "CTranslate2's setting"),
)


def run(bench: Bench) -> Iterator[str]:
    rows = (row for name in bench.models for row in _rows(bench, name))
    yield from streamed(f"Tokens a second in int8, {bench.median}", _HEADER, rows)


def jobs(model: Model, lines: list[str]) -> dict[str, Job]:
    size = model.lines_a_source
    sources = [" ".join(lines[n : n + size]) for n in range(0, len(lines) - size + 1, size)]
    lengths = (model.tokens_out, model.tokens_out) if model.tokens_out else ()
    return {
        name: Job(spread(sources, count), beams, one_by_one, *lengths)
        for count, (name, (_, beams, one_by_one)) in zip(model.sources, CELLS.items(), strict=True)
    }


def _rows(bench: Bench, name: str) -> Iterator[list[str]]:
    checkpoint: Path | str = MODELS[name].checkpoint
    if checkpoint == random_marian.NAME:
        checkpoint = random_marian.checkpoint(bench.folder, bench.lines + bench.references)
    ours = contenders.seqport(bench.folder, "int8", bench.threads, checkpoint)
    peer = contenders.ctranslate2(bench.folder, ours, checkpoint)
    for cell, job in jobs(MODELS[name], bench.lines).items():
        same = _count_same_sources(ours, peer, job.lines)
        our_runs, peer_runs = standings = race([ours, peer], job, bench.repeats).values()
        yield [
            f"{name}: {cell}",
            f"{our_runs.rate / peer_runs.rate:.2f}x",
            *(f"{each.rate:,.1f}" for each in standings),
            f"{same} of {len(job.lines)}",
            " and ".join(f"{each.runs[0].tokens:,}" for each in standings),
            peer_runs.flags,
        ]


def _count_same_sources(ours: Contender, peer: Contender, lines: list[str]) -> int:
    """Each engine tokenizes for itself, so count the lines on which they agree."""
    bundle, folder = Path(ours.model), Path(peer.model)
    manifest = Manifest.read(bundle)
    names = (name for name in manifest.files if not name.endswith((".onnx", ".bin")))
    codec = Codec({name: (bundle / name).read_bytes() for name in names}, manifest)
    pieces = json.loads((folder / "shared_vocabulary.json").read_bytes())
    ids = {piece: i for i, piece in enumerate(pieces)}
    encode, _ = tokenizer_in(folder)
    theirs = ([ids.get(p, ids["<unk>"]) for p in encode(peer.prefix + line)] for line in lines)
    return sum(codec.encode(line).ids == each for line, each in zip(lines, theirs, strict=True))
