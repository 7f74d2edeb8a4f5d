"""One engine on one job, alone in its process: a `Trial` in, a `Measurement` out, both as JSON.

Only the engine under test is imported, so that this also runs in Optimum's own environment.
"""

import ctypes
import json
import os
import re
import struct
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

# Lines -> each one's translation and its number of tokens, the end token included.
Translate = Callable[[list[str]], list[tuple[str, int]]]
LIBRARY = Path(os.environ.get("SEQPORT_LIBRARY", "build/embed/libseqport.so"))


class Job(NamedTuple):
    lines: list[str]
    beams: int = 1
    one_by_one: bool = False
    min_tokens: int = 0
    max_tokens: int = 200


class Trial(NamedTuple):
    engine: str
    model: str
    prefix: str
    threads: int
    setting: dict[str, Any]  # names in capitals are environment variables
    job: Job


class Measurement(NamedTuple):
    outputs: list[str]
    tokens: int
    call_seconds: list[float]
    peak_mb: float
    first_seconds: float  # from before the process started, to one sentence translated

    @property
    def rate(self) -> float:
        return self.tokens / sum(self.call_seconds)

    @property
    def seconds(self) -> float:
        return self.first_seconds + sum(self.call_seconds)


def seqport(trial: Trial) -> Translate:
    from seqport import Result, Translator

    translator, job = Translator(trial.model, "cpu", trial.threads, **trial.setting), trial.job
    options = translator.options.replace(
        beams=job.beams, min_new_tokens=job.min_tokens, max_new_tokens=job.max_tokens
    )
    raw = {"raw": True} if hasattr(Result, "warnings") else {}  # an earlier commit may be racing
    return lambda lines: [
        (r.text, len(r.token_ids) + (not r.truncated))
        for r in translator.translate(lines, options, **raw)
    ]


def libseqport(trial: Trial) -> Translate:
    """The C library through ctypes. The two structs are those of seqport.h."""
    library, job, handle = ctypes.CDLL(str(LIBRARY.resolve())), trial.job, ctypes.c_void_p()
    library.seqport_results_text.restype = ctypes.c_char_p
    device, workers = ctypes.create_string_buffer(b"cpu"), trial.setting.get("workers", 0)
    opening = struct.pack("NP4i", 32, ctypes.addressof(device), trial.threads, workers, 0, 1)
    limits = job.beams, job.max_tokens, job.min_tokens
    search = struct.pack("N3i", 20, *limits)
    if hasattr(library, "seqport_version"):  # an earlier commit may be racing, which is always raw
        search = struct.pack("N4i2d2P2qi", 76, *limits, 0, 1, 1, 0, 0, 0, 0, 1)
    assert not library.seqport_open(trial.model.encode(), opening, ctypes.byref(handle))

    def translate(lines: list[str]) -> list[tuple[str, int]]:
        texts = (ctypes.c_char_p * len(lines))(*(line.encode() for line in lines))
        count, results, length, outputs = (
            ctypes.c_size_t(len(lines)),
            ctypes.c_void_p(),
            ctypes.c_size_t(),
            [],
        )
        assert not library.seqport_translate(handle, texts, count, search, ctypes.byref(results))
        for index in map(ctypes.c_size_t, range(len(lines))):
            library.seqport_results_ids(results, index, ctypes.byref(length))
            text = library.seqport_results_text(results, index).decode()
            outputs.append((text, min(length.value + 1, job.max_tokens)))
        library.seqport_results_free(results)
        return outputs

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
        codec, job = Codec(bundle.files, bundle.manifest), trial.job
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = trial.threads
    if kernels := kernels_for(bundle.manifest, RunSettings()):
        options.register_custom_ops_library(str(kernels.path))
        options.intra_op_num_threads = 1
        kernels.use_threads(trial.threads)
    session = onnxruntime.InferenceSession(f"{trial.model}/generate.onnx", options)
    search = {"beams": np.array([job.beams]), "max_new_tokens": np.array([job.max_tokens])}

    def translate(lines: list[str]) -> list[tuple[str, int]]:
        sources, results = [codec.encode(line).ids for line in lines], {}
        for batch in batches_by_length(list(map(len, sources)), 64 // max(2, job.beams), 4096):
            ids, mask = pad([sources[i] for i in batch], codec.special.pad)
            rows, lengths, _ = session.run(None, {"source_ids": ids, "source_mask": mask} | search)
            for i, row, length in zip(batch, rows.tolist(), lengths.tolist(), strict=True):
                results[i] = codec.target.decode(row[:length]), min(length + 1, job.max_tokens)
        return [results[i] for i in range(len(lines))]

    return translate


def ctranslate2(trial: Trial) -> Translate:
    # Its converters would load these, and they would count as its memory and its start-up.
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]
    from ctranslate2 import Translator

    (encode, decode), job = _pieces(Path(trial.model)), trial.job
    threads = {f"{kind}_threads": trial.setting[kind] for kind in ("inter", "intra")}
    translator = Translator(trial.model, **threads)

    def translate(lines: list[str]) -> list[tuple[str, int]]:
        results = translator.translate_batch(
            [encode(trial.prefix + line) for line in lines],
            max_batch_size=trial.setting.get("batch", 0),
            beam_size=job.beams,
            min_decoding_length=job.min_tokens,
            max_decoding_length=job.max_tokens,
        )
        best = (result.hypotheses[0] for result in results)
        return [(decode(b), min(len(b) + 1, job.max_tokens)) for b in best]

    return translate


def _pieces(folder: Path) -> tuple[Callable[[str], list[str]], Callable[[list[str]], str]]:
    """T5's way from text to pieces and back, or else BART's."""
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
    options = bundle.options.replace(beams=trial.job.beams, max_new_tokens=trial.job.max_tokens)
    return lambda lines: [
        (codec.target.decode(ids), len(ids))
        for ids in generate(oracle, [codec.encode(line).ids for line in lines], options)
    ]


def _generating(trial: Trial, model: Any) -> Translate:
    from transformers import AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(trial.model)
    job, size = trial.job, trial.setting["batch"]

    def translate(lines: list[str]) -> list[tuple[str, int]]:
        order, results = sorted(range(len(lines)), key=lambda i: len(lines[i])), {}
        for batch in (order[start : start + size] for start in range(0, len(order), size)):
            texts = [trial.prefix + lines[i] for i in batch]
            source = tokenizer(texts, padding=True, return_tensors="pt")
            rows = model.generate(**source, num_beams=job.beams, max_new_tokens=job.max_tokens)
            for i, row in zip(batch, rows[:, 1:].tolist(), strict=True):
                end = [*row[:-1], tokenizer.eos_token_id].index(tokenizer.eos_token_id)
                results[i] = tokenizer.decode(row, skip_special_tokens=True), end + 1
        return [results[i] for i in range(len(lines))]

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


def measure(trial: Trial, started: float) -> Measurement:
    os.environ.update({name: value for name, value in trial.setting.items() if name.isupper()})
    translate, job = ENGINES[trial.engine](trial), trial.job
    translate(["Where is the station?"])
    first, results, seconds = time.time() - started, [], []
    for lines in [[line] for line in job.lines] if job.one_by_one else [job.lines]:
        began = time.perf_counter()
        results += translate(lines)
        seconds.append(time.perf_counter() - began)
    # getrusage would report the parent's peak, which a child inherits.
    [peak] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    texts, counts = zip(*results, strict=True)
    return Measurement(list(texts), sum(counts), seconds, int(peak) / 1024, first)


if __name__ == "__main__":
    *fields, job_fields = json.load(sys.stdin)
    given = Trial._make([*fields, Job(*job_fields)])
    print(json.dumps(measure(given, started=float(sys.argv[1]))))
