"""Finding the first layer at which the graphs depart from the eager modules."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import NDArray

from seqport.arrays import Ids
from seqport.bundle.manifest import DECODER, ENCODER
from seqport.model.oracle import as_tensors
from seqport.model.transformer import Transformer
from seqport.runtime import Translator
from seqport.runtime.diagnostics import memory_names, trace_bundle

_TAPPED = re.compile(r"(en|de)coder\.(emb|pos|emb_norm|norm|layers\.\d+\.\w+)|generator")
_SUMS_AND_NORMS = "SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "HalfNorm"
_PADDING = 3  # so that the source mask has work to do


def relative_error(got: NDArray[Any], expected: NDArray[Any]) -> float:
    error = np.linalg.norm(got.astype("f") - expected) / (np.linalg.norm(expected) + 1e-30)
    return float(np.nan_to_num(error, nan=np.inf))


def first_departure(
    translator: Translator, model: Transformer, source: Ids, inputs: Ids, limit: float
) -> str | None:
    """Name the first module whose output is off by more than `limit`, on the CPU."""
    expected = _eager_outputs(model, source, inputs, translator)
    graphs, taps = {}, {name: name for name in memory_names(translator)}
    taps["generator"] = "wanted_logits"  # of every id, since a fused ranking stores no logits
    for name in ENCODER, DECODER:
        graph = onnx.load_from_string(translator.bundle.read(name))
        stack = model.encoder if name == ENCODER else model.decoder
        own = _add_outputs(graph, name, expected, stack.config.norm_first)
        graphs[name], taps = graph.SerializeToString(), taps | own
        notes = {note.key: note.value for note in graph.metadata_props}
        scale = float(notes.get("seqport.residual_scale", 1))
        expected |= {module: expected[module] * scale for module in own if ".layers." in module}
    width = min(len(source) + _PADDING, translator.manifest.limits.source_tokens)
    encoded, steps = trace_bundle(translator, graphs, source, inputs, width)
    for module, wanted in expected.items():
        if module not in taps:
            continue
        if module.startswith(("encoder", "memory")):
            got = encoded[taps[module]][0, : len(source)]
        else:
            got = np.stack([step[taps[module]].ravel() for step in steps])
        if relative_error(got, wanted) > limit:
            return module
    return None


@torch.no_grad()
def _eager_outputs(
    model: Transformer, source: Ids, inputs: Ids, translator: Translator
) -> dict[str, NDArray[Any]]:
    """Return each module's [length, width] output, in the order in which they are computed."""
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
        names = memory_names(translator)
        outputs.update(zip(names, (t[0].numpy() for pair in memory for t in pair), strict=True))
        model.generator(model.decoder(as_tensors([inputs])[0], memory, mask))
    finally:
        for hook in hooks:
            hook.remove()
    return outputs


def _add_outputs(
    model: onnx.ModelProto, name: str, modules: Iterable[str], norm_first: bool
) -> dict[str, str]:
    """Expose each module's output, and return their names by module.

    Nodes are named for their modules, and a module's last node gives its output.
    """
    last = dict[str, str]()
    for node in model.graph.node:
        path = node.name.partition("/")[0].split(".")
        if node.op_type != "Cast":  # fp16 converts a value on behalf of any of its readers
            # In a pre-norm model, the module's output is the residual sum, and not its norm.
            output = node.output[-1 if norm_first and node.op_type in _SUMS_AND_NORMS else 0]
            last.update({".".join(path[:n]): output for n in range(1, len(path) + 1)})
    own = name.removesuffix(".onnx")
    taps = {module: last[module] for module in modules if module in last and module.startswith(own)}
    present = {output.name for output in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=n) for n in set(taps.values()) - present)
    return taps
