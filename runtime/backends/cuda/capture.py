"""CUDA graphs: a step's few hundred kernels recorded once, then launched as one."""

from typing import Any

import numpy as np

from seqport.errors import CheckFailed
from seqport.runtime.backends.graphs import Step
from seqport.runtime.backends.sessions import onnxruntime

MAX_GRAPHS = 128  # ONNX Runtime cannot release one
_UNCAPTURED = -1


class Recorder:
    """Gives each bound step a graph id. Once the ids run out, steps run uncaptured."""

    def __init__(self, max_graphs: int = MAX_GRAPHS) -> None:
        self._ids = iter(range(1, max_graphs + 1))

    def step(self, *arguments: Any) -> Step:
        return CapturedStep(next(self._ids, _UNCAPTURED), *arguments)


class CapturedStep(Step):
    """A replay silently ignores new bindings and shapes, so a graph id belongs to one binding."""

    def __init__(self, graph_id: int, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._options = _run_options(graph_id)
        self._verified = graph_id == _UNCAPTURED

    def run(self, options: Any = None) -> None:
        if not self._verified:
            self._capture()
        super().run(self._options)

    def _capture(self) -> None:
        """Capture with other tokens than the check uses, so that a frozen input is detected.

        Repeating a step is harmless, since it writes the same slots again.
        """
        tokens = self.inputs["tokens"]
        real = tokens.copy()
        tokens[:] = real == 0
        super().run(self._options)
        tokens[:] = real
        super().run(self._options)
        replayed = self._scores()
        super().run(_run_options(_UNCAPTURED))
        if not np.allclose(replayed, self._scores(), rtol=1e-3, atol=1e-3, equal_nan=True):
            raise CheckFailed(
                f"a CUDA graph's replay differs from the uncaptured step at {self.shape}; "
                "run with --no-cuda-graphs"
            )
        self._verified = True

    def _scores(self) -> Any:
        return np.concatenate([self.outputs["top_logits"], self.outputs["log_normalizer"]], axis=2)


def _run_options(graph_id: int) -> Any:
    options = onnxruntime().RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options
