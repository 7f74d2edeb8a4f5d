"""Writing graphs with one weight file between them, in which equal tensors stand once."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx_ir as ir

from seqport.bundle.manifest import WEIGHTS

_INLINE_BYTES = 1024
_ALIGNMENT = 64


def save(models: Mapping[str, ir.Model], folder: Path) -> None:
    """The same models give the same bytes, wherever they were traced."""
    offsets: dict[bytes, int] = {}
    with (folder / WEIGHTS).open("wb") as weights:
        for name, original in models.items():
            model = original.clone()
            for value in (v for graph in model.graphs() for v in graph.initializers.values()):
                if value.const_value is not None and value.const_value.nbytes > _INLINE_BYTES:
                    value.const_value = _store(value.const_value, weights, offsets)
            _forget_origins(model)
            (folder / name).write_bytes(ir.to_proto(model).SerializeToString(deterministic=True))


def _store(
    tensor: ir.TensorProtocol, file: BinaryIO, offsets: dict[bytes, int]
) -> ir.ExternalTensor:
    data = np.ascontiguousarray(tensor.numpy()).data
    digest = hashlib.sha256(data).digest()
    if digest not in offsets:
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offsets[digest] = file.tell()
        file.write(data)
    shape, name = ir.Shape(tensor.shape.numpy()), str(tensor.name)
    return ir.ExternalTensor(
        WEIGHTS, offsets[digest], data.nbytes, tensor.dtype, shape=shape, name=name
    )


def _forget_origins(model: ir.Model) -> None:
    """The tracer's notes hold stack traces, with the paths of the exporting machine."""
    graph = model.graph
    nodes = list(graph.all_nodes())
    values = [*graph.inputs, *graph.initializers.values(), *(v for n in nodes for v in n.outputs)]
    ours = {key: text for key, text in model.metadata_props.items() if key.startswith("seqport.")}
    for item in (model, graph, *nodes, *values):
        item.metadata_props.clear()  # type: ignore[attr-defined]
    model.metadata_props.update(ours)
    model.producer_name, model.producer_version = "seqport", None
