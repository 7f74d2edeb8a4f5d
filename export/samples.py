"""Looking at every value inside the fp32 graphs while they decode some samples."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from seqport.export import storage
from seqport.manifest import DECODER, ENCODER
from seqport.padding import Ids
from seqport.runtime.graphs import Graphs
from seqport.runtime.plain import Tensors, run_plainly
from seqport.runtime.sessions import open_session, session_options
from seqport.runtime.settings import available_cores


@dataclass(frozen=True)
class Samples:
    pairs: Sequence[tuple[Ids, Ids]]  # a source, and the decoder's inputs
    pad_id: int | None
    scratch: Path

    def activations(self, models: Mapping[str, ir.Model]) -> Iterator[tuple[str, Tensors]]:
        """Yield a graph's name and its float values, for each run of it."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            storage.save({name: _exposed(model) for name, model in models.items()}, Path(folder))
            options = session_options(available_cores())
            graphs = Graphs(*(open_session(Path(folder, n), options) for n in (ENCODER, DECODER)))
            for source, inputs in self.pairs:
                for step, tensors in enumerate(run_plainly(graphs, source, inputs, self.pad_id)):
                    yield DECODER if step else ENCODER, tensors


def _exposed(model: ir.Model) -> ir.Model:
    copy = model.clone()
    values = [value for node in copy.graph for value in node.outputs]
    inner = [v for v in values if v.dtype == ir.DataType.FLOAT and not v.is_graph_output()]
    copy.graph.outputs.extend(inner)
    return copy
