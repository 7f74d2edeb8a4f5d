"""Finding the first layer at which the graphs depart from the eager modules."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from seqport.manifest import DECODER, ENCODER
from seqport.model.oracle import as_tensors
from seqport.model.transformer import Transformer
from seqport.padding import Ids
from seqport.runtime.engines import cpu_options
from seqport.runtime.graphs import Graphs
from seqport.runtime.plain import run_plainly
from seqport.runtime.sessions import Session, onnxruntime
from seqport.runtime.translator import Translator

_TAPPED = re.compile(r"(en|de)coder\.(emb|pos|emb_norm|norm|layers\.\d+\.\w+)|generator")
_PADDING = 3  # so that the source mask has work to do


def relative_error(got: NDArray[Any], expected: NDArray[Any]) -> float:
    error = np.linalg.norm(got.astype("f") - expected) / (np.linalg.norm(expected) + 1e-30)
    return float(np.nan_to_num(error, nan=np.inf))


def by_position(encoder: Session, name: str, value: NDArray[Any]) -> NDArray[Any]:
    """An output of any precision's encoder, as floats of [batch, length, width]."""
    value = np.moveaxis(value, -2, 1).reshape(len(value), value.shape[-2], -1)
    if np.issubdtype(value.dtype, np.floating):
        return value
    grid = json.loads(encoder.get_modelmeta().custom_metadata_map[f"seqport.{name}"])
    return np.multiply(value.astype("f") - grid["zero"], grid["steps"])


def first_departure(
    translator: Translator, model: Transformer, source: Ids, inputs: Ids, limit: float
) -> str | None:
    """Name the first module whose output is off by more than `limit`, on the CPU."""
    expected, pad_id = (
        _eager_outputs(model, source, inputs, translator),
        translator.codec.special.pad,
    )
    (encoder, taps), (decoder, more) = (
        _open_tapped(translator.path, n, expected) for n in (ENCODER, DECODER)
    )
    taps |= more | {name: name for name in expected if name.startswith("memory_")}
    width = min(len(source) + _PADDING, translator.manifest.limits.source_tokens)
    encoded, *steps = run_plainly(Graphs(encoder, decoder), source, inputs, pad_id, width)
    for module, wanted in expected.items():
        if module not in taps:
            continue
        if module.startswith(("encoder", "memory")):
            got = by_position(encoder, module, encoded[taps[module]])[0, : len(source)]
        else:
            got = np.stack([step[taps[module]].ravel() for step in steps])
        if relative_error(got, wanted) > limit:
            return module
    return None


@torch.no_grad()
def _eager_outputs(
    model: Transformer, source: Ids, inputs: Ids, translator: Translator
) -> dict[str, NDArray[Any]]:
    """[length, width] by name, in the order of computing."""
    outputs: dict[str, NDArray[Any]] = {}

    def recorder(name: str) -> Any:
        def record(_: object, __: object, output: Any) -> None:
            outputs[name] = (output[0] if isinstance(output, tuple) else output)[0].numpy()

        return record

    modules = [(name, each) for name, each in model.named_modules() if _TAPPED.fullmatch(name)]
    hooks = [module.register_forward_hook(recorder(name)) for name, module in modules]
    try:
        ids, mask = as_tensors([source], translator.codec.special.pad)
        memory = model.encode(ids, mask)
        names = translator.runner.engine.graphs.memory_names
        outputs.update(zip(names, (t[0].numpy() for pair in memory for t in pair), strict=True))
        model.generator(model.decoder(as_tensors([inputs])[0], memory, mask))
    finally:
        for hook in hooks:
            hook.remove()
    return outputs


def _open_tapped(bundle: Path, name: str, modules: Iterable[str]) -> tuple[Session, dict[str, str]]:
    """Nodes are named for their modules, and a module's last node gives its output."""
    model, last = onnx.load(bundle / name, load_external_data=False), dict[str, str]()
    for node in model.graph.node:
        path = node.name.partition("/")[0].split(".")
        if node.op_type != "Cast":  # fp16 converts a value on behalf of any of its readers
            last.update({".".join(path[:n]): node.output[0] for n in range(1, len(path) + 1)})
    own = name.removesuffix(".onnx"), *["generator"] * (name == DECODER)
    taps = {module: last[module] for module in modules if module in last and module.startswith(own)}
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in set(taps.values()) - present)
    options = cpu_options(bundle, 1)
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(bundle)
    )
    providers = ["CPUExecutionProvider"]
    return onnxruntime().InferenceSession(model.SerializeToString(), options, providers), taps
