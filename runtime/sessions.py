"""Opening ONNX Runtime sessions, on the device that was asked for and no other."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from seqport.errors import SeqportError, first_line

Session = Any
CUDA_PROVIDER = "CUDAExecutionProvider"
_OLDEST = (1, 25)  # TensorScatter
_OUT_OF_MEMORY = re.compile(
    r"out of memory|Failed to allocate memory|Available memory of|ALLOC_FAILED|bad_alloc"
)


@dataclass(frozen=True)
class Device:
    kind: Literal["cpu", "cuda"] = "cpu"
    index: int = 0

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"cuda:{self.index}"


CPU = Device()


class DeviceUnavailable(SeqportError):
    """CUDA cannot be used; the message says why."""


@cache
def onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError as error:
        raise SeqportError(
            f"ONNX Runtime is missing ({first_line(error)}); install seqport[cpu] or seqport[cuda]"
        ) from error
    if _numbers(onnxruntime.__version__) < _OLDEST:
        raise SeqportError(f"ONNX Runtime {onnxruntime.__version__} is too old; 1.25 is needed")
    onnxruntime.set_default_logger_severity(4)  # its errors reach us as exceptions
    return onnxruntime


def runtime_version() -> tuple[int, ...]:
    return _numbers(onnxruntime().__version__)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def session_options(threads: int = 1) -> Any:
    options = onnxruntime().SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it plans for each new shape, and ours rarely repeat
    # Each session has a pool. It should spin from one step to the next, and not against the other.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "500")
    return options


def open_session(graph: Path, options: Any, cuda: dict[str, object] | None = None) -> Session:
    """Open `graph` on the CPU or, given the CUDA provider's options, on CUDA."""
    providers = [(CUDA_PROVIDER, cuda)] if cuda is not None else ["CPUExecutionProvider"]
    try:
        session = onnxruntime().InferenceSession(graph, options, providers, enable_fallback=0)
    except SeqportError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise SeqportError(f"{graph}: not enough memory for the model's weights") from error
        raise SeqportError(f"{graph}: ONNX Runtime cannot load it ({first_line(error)})") from error
    if cuda is not None and session.get_providers()[0] != CUDA_PROVIDER:
        raise DeviceUnavailable("ONNX Runtime's CUDA provider did not load")
    return session
