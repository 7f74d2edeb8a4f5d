"""One engine on one job, alone in its process: a `Trial` in, a `Measurement` out, both as JSON.

Only the engine under test is imported, so that this also runs in Optimum's own environment.
"""

import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

LIBRARY = Path(os.environ.get("SEQPORT_LIBRARY", "build/embed/libseqport.so"))
WARM_UP = "Where is the station?"
GAVE_UP = 124  # the exit status of a run that outlasts its patience


class Job(NamedTuple):
    lines: list[str]
    beams: int = 1
    one_by_one: bool = False
    min_tokens: int = 0
    max_tokens: int = 200


# A job -> each line's translation and its number of tokens, the end token included.
Translate = Callable[[Job], list[tuple[str, int]]]


class Trial(NamedTuple):
    engine: str
    model: str
    prefix: str
    threads: int
    setting: dict[str, Any]  # names in capitals are environment variables
    raw: bool  # whether seqport skips its text layer
    job: Job


class Measurement(NamedTuple):
    outputs: list[str]
    tokens: int
    call_seconds: list[float]
    peak_mb: float
    first_seconds: float  # from before the process started, to one sentence translated

    @property
    def rate(self) -> float:
        return self.tokens / self.seconds

    @property
    def seconds(self) -> float:
        return sum(self.call_seconds)


def seqport(trial: Trial) -> Translate:
    """The checkpoint's own bans, penalties and forced tokens are off, as they are in the peers."""
    from seqport import SearchOptions, Translator

    translator = Translator(trial.model, "cpu", trial.threads, **trial.setting)
    is_fused = translator.manifest.precision == "int8" and os.getenv("SEQPORT_KERNELS") != "off"
    if is_fused and not translator.kernels:
        sys.exit("the kernels are not in use")

    def translate(job: Job) -> list[tuple[str, int]]:
        options = SearchOptions(
            beams=job.beams, min_new_tokens=job.min_tokens, max_new_tokens=job.max_tokens
        )
        results = translator.translate(job.lines, options, raw=trial.raw)
        return [(r.text, len(r.token_ids) + (not r.truncated)) for r in results]

    return translate


def libseqport(trial: Trial) -> Translate:
    from benchmarks.c_library import Translator

    translator = Translator(LIBRARY, trial.model, trial.threads, **trial.setting)

    def translate(job: Job) -> list[tuple[str, int]]:
        results = translator.translate(
            job.lines,
            beams=job.beams,
            min_new_tokens=job.min_tokens,
            max_new_tokens=job.max_tokens,
            raw=trial.raw,
        )
        return [(text, min(length + 1, job.max_tokens)) for text, length in results]

    return translate


def one_call(trial: Trial) -> Translate:
    """generate.onnx on a plain session, with the kernels unless they are switched off."""
    import numpy as np
    import onnxruntime

    from seqport.arrays import batches_by_length, pad
    from seqport.bundle.snapshot import Snapshot
    from seqport.runtime.backends.kernels import kernels_for
    from seqport.runtime.settings import RunSettings
    from seqport.text.codec import Codec

    with Snapshot.take(Path(trial.model)) as bundle:
        codec = Codec(bundle.files, bundle.manifest)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = trial.threads
    if kernels := kernels_for(bundle.manifest, RunSettings()):
        options.register_custom_ops_library(str(kernels.path))
        options.intra_op_num_threads = 1
        kernels.use_threads(trial.threads)
    session = onnxruntime.InferenceSession(f"{trial.model}/generate.onnx", options)

    def translate(job: Job) -> list[tuple[str, int]]:
        search = {"beams": np.array([job.beams]), "max_new_tokens": np.array([job.max_tokens])}
        sources, results = [codec.encode(line).ids for line in job.lines], {}
        for batch in batches_by_length(list(map(len, sources)), 64 // max(2, job.beams), 4096):
            ids, mask = pad([sources[i] for i in batch], codec.special.pad)
            rows, lengths, _ = session.run(None, {"source_ids": ids, "source_mask": mask} | search)
            for i, row, length in zip(batch, rows.tolist(), lengths.tolist(), strict=True):
                results[i] = codec.target.decode(row[:length]), min(length + 1, job.max_tokens)
        return [results[i] for i in range(len(job.lines))]

    return translate


def ctranslate2(trial: Trial) -> Translate:
    # Its converters would load these, and they would count as its memory and its start-up.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    from ctranslate2 import Translator

    encode, decode = tokenizer_in(Path(trial.model))
    threads = {f"{kind}_threads": trial.setting[kind] for kind in ("inter", "intra")}
    translator = Translator(trial.model, **threads)

    def translate(job: Job) -> list[tuple[str, int]]:
        results = translator.translate_batch(
            [encode(trial.prefix + line) for line in job.lines],
            max_batch_size=trial.setting.get("batch", 0),
            max_input_length=0,
            beam_size=job.beams,
            min_decoding_length=job.min_tokens,
            max_decoding_length=job.max_tokens,
        )
        best = (result.hypotheses[0] for result in results)
        return [(decode(b), min(len(b) + 1, job.max_tokens)) for b in best]

    return translate


def tokenizer_in(folder: Path) -> tuple[Callable[[str], list[str]], Callable[[list[str]], str]]:
    """The functions from text to pieces and back: T5's and Marian's, or else BART's."""
    if (folder / "tokenizer.model").exists():
        from sentencepiece import SentencePieceProcessor

        model = SentencePieceProcessor(str(folder / "tokenizer.model"))
        return lambda text: [*model.encode(text, out_type=str), "</s>"], model.decode
    from tokenizers import Tokenizer

    bpe = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return (
        lambda text: ["<s>", *bpe.encode(text, add_special_tokens=False).tokens, "</s>"],
        bpe.decoder.decode,
    )


def transformers(trial: Trial) -> Translate:
    import torch
    from transformers import AutoModelForSeq2SeqLM

    torch.set_num_threads(trial.threads)
    return _generating(trial, AutoModelForSeq2SeqLM.from_pretrained(trial.model))


def optimum(trial: Trial) -> Translate:
    from onnxruntime import SessionOptions
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    options = SessionOptions()
    options.intra_op_num_threads = trial.threads
    model = ORTModelForSeq2SeqLM.from_pretrained(trial.model, session_options=options)
    return _generating(trial, model)


def eager(trial: Trial) -> Translate:
    """The oracle that `seqport eval` compares a reference model with. It has no cache."""
    from seqport import Translator
    from seqport.eval.parity.eager import generate
    from seqport.model.importers import load_checkpoint

    bundle = Translator(trial.model, "cpu")
    origin, codec = bundle.manifest.model, bundle.codec
    oracle = load_checkpoint(origin.location, origin.hints).oracle

    def translate(job: Job) -> list[tuple[str, int]]:
        options = bundle.options.replace(beams=job.beams, max_new_tokens=job.max_tokens)
        outputs = generate(oracle, [codec.encode(line).ids for line in job.lines], options)
        return [(codec.target.decode(ids), len(ids)) for ids in outputs]

    return translate


def _generating(trial: Trial, model: Any) -> Translate:
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(trial.model)
    size = trial.setting["batch"]

    def translate(job: Job) -> list[tuple[str, int]]:
        lines = job.lines
        order, results = sorted(range(len(lines)), key=lambda i: len(lines[i])), {}
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            texts = [trial.prefix + lines[i] for i in batch]
            source = tokenizer(texts, padding=True, return_tensors="pt")
            rows = model.generate(**source, num_beams=job.beams, max_new_tokens=job.max_tokens)
            for i, row in zip(batch, rows[:, 1:].tolist(), strict=True):
                end = [*row[:-1], tokenizer.eos_token_id].index(tokenizer.eos_token_id)
                results[i] = tokenizer.decode(row, skip_special_tokens=True), end + 1
        return [results[i] for i in range(len(job.lines))]

    return translate


ENGINES = {
    "seqport": seqport,
    "libseqport": libseqport,
    "generate.onnx": one_call,
    "CTranslate2": ctranslate2,
    "Transformers": transformers,
    "Optimum": optimum,
    "eager": eager,
}


def measure(trial: Trial, started: float, patience: float) -> Measurement:
    """The process ends once the job has taken `patience` seconds, unless that is zero."""
    os.environ.update({name: value for name, value in trial.setting.items() if name.isupper()})
    translate, job = ENGINES[trial.engine](trial), trial.job
    translate(Job([WARM_UP], job.beams, max_tokens=8))
    first, results, seconds = time.time() - started, [], []
    timer = threading.Timer(patience, os._exit, [GAVE_UP])
    timer.daemon = True
    if patience:
        timer.start()
    for lines in [[line] for line in job.lines] if job.one_by_one else [job.lines]:
        began = time.perf_counter()
        results += translate(job._replace(lines=lines))
        seconds.append(time.perf_counter() - began)
    timer.cancel()
    # getrusage would report the parent's peak, which a child inherits.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    texts, counts = zip(*results, strict=True)
    return Measurement(list(texts), sum(counts), seconds, int(peak) / 1024, first)


if __name__ == "__main__":
    *fields, job_fields = json.load(sys.stdin)
    given = Trial._make([*fields, Job(*job_fields)])
    print(json.dumps(measure(given, started=float(sys.argv[1]), patience=float(sys.argv[2]))))
