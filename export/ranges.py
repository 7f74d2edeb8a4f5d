"""Measuring how large each value in the fp32 graphs gets."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from seqport.export import storage
from seqport.manifest import DECODER, ENCODER
from seqport.padding import Ids
from seqport.runtime.graphs import Graphs
from seqport.runtime.plain import Tensors, run_plainly
from seqport.runtime.sessions import open_session, session_options
from seqport.runtime.settings import available_cores

_MASKED = -1e29  # scores below this are a mask's, and may be clipped


def measure_peaks(
    models: Mapping[str, ir.Model],
    samples: Sequence[tuple[Ids, Ids]],
    pad_id: int | None,
    scratch: Path,
) -> dict[str, dict[str, float]]:
    """The largest magnitude of every weight and activation, by graph and by name."""
    peaks: dict[str, dict[str, float]] = {name: {} for name in models}
    for name, model in models.items():
        weights = model.graph.initializers.items()
        _record(peaks[name], {k: v.const_value.numpy() for k, v in weights if v.const_value})
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        storage.save({name: _exposed(model) for name, model in models.items()}, Path(folder))
        options = session_options(available_cores())
        graphs = Graphs(*(open_session(Path(folder, name), options) for name in (ENCODER, DECODER)))
        for source, inputs in samples:
            for step, tensors in enumerate(run_plainly(graphs, source, inputs, pad_id)):
                _record(peaks[DECODER if step else ENCODER], tensors)
    return peaks


def _exposed(model: ir.Model) -> ir.Model:
    copy = model.clone()
    values = [value for node in copy.graph for value in node.outputs]
    inner = [v for v in values if v.dtype == ir.DataType.FLOAT and not v.is_graph_output()]
    copy.graph.outputs.extend(inner)
    return copy


def _record(peaks: dict[str, float], tensors: Tensors) -> None:
    for name, tensor in tensors.items():
        if tensor.dtype == np.float32:
            peak = float(np.abs(tensor).max(initial=0, where=tensor > _MASKED))
            peaks[name] = max(peak, peaks.get(name, 0))
