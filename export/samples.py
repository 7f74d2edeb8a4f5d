"""Looking at every value inside the fp32 graphs while they decode some samples."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir
import torch

from seqport.arrays import Ids
from seqport.export import storage
from seqport.runtime.diagnostics import Tensors, trace_folder


@dataclass(frozen=True)
class Samples:
    pairs: Sequence[tuple[Ids, Ids]]  # a source, and the decoder's inputs
    pad_id: int | None
    scratch: Path

    def activations(self, models: Mapping[str, ir.Model]) -> Iterator[tuple[str, Tensors]]:
        """Yield a graph's name and its float values, for each run of it."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            storage.save({name: _exposed(model) for name, model in models.items()}, Path(folder))
            threads = torch.get_num_threads()  # export has bounded them
            yield from trace_folder(Path(folder), self.pairs, self.pad_id, threads)


def _exposed(model: ir.Model) -> ir.Model:
    copy = model.clone()
    values = [value for node in copy.graph for value in node.outputs]
    inner = [v for v in values if v.dtype == ir.DataType.FLOAT and not v.is_graph_output()]
    copy.graph.outputs.extend(inner)
    return copy
