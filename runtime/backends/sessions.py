"""Opening ONNX Runtime sessions, on the device that was asked for and no other."""

import ctypes
import os
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from seqport.bundle.manifest import WEIGHTS
from seqport.bundle.snapshot import Snapshot
from seqport.errors import SeqportError, first_line

Session = Any
CUDA_PROVIDER = "CUDAExecutionProvider"
_OLDEST = (1, 25)  # TensorScatter
_OUT_OF_MEMORY = re.compile(
    r"out of memory|Failed to allocate memory|Available memory of|ALLOC_FAILED|bad_alloc"
)
_SESSIONS: weakref.WeakSet[Session] = weakref.WeakSet()


@dataclass(frozen=True)
class Device:
    kind: Literal["cpu", "cuda"] = "cpu"
    index: int = 0

    def __str__(self) -> str:
        return "cpu" if self.kind == "cpu" else f"cuda:{self.index}"


CPU = Device()


def name_of(devices: Sequence[Device]) -> str:
    """`cpu`, `cuda:0` or `cuda:0,1`"""
    return ",".join([str(devices[0]), *(str(device.index) for device in devices[1:])])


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
    options.enable_mem_pattern = False  # it plans for each shape, and ours rarely repeat
    # Each session has its own thread pool. A short spin bridges the gap between two steps, without
    # competing with the other session's threads for long.
    options.add_session_config_entry("session.intra_op.spin_duration_us", "500")
    return options


def open_session(
    bundle: Snapshot, name: str, options: Any, cuda: dict[str, object] | None = None
) -> Session:
    """Open one of a bundle's graphs on the CPU or, given the CUDA provider's options, on CUDA."""
    if (weights := bundle.weights) is not None:
        options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
        # An older ONNX Runtime ignores this entry, and copies the weights that it needs.
        options.add_session_config_entry(
            "session.use_external_initializer_file_buffers_directly", "1"
        )
    session = create_session(bundle.read(name), bundle.path / name, options, cuda)
    session.weights = weights  # the session points into them
    bundle.page_out()
    return session


def create_session(
    graph: bytes | Path, path: Path, options: Any, cuda: dict[str, object] | None = None
) -> Session:
    """`path` is named in errors."""
    providers = [(CUDA_PROVIDER, cuda)] if cuda is not None else ["CPUExecutionProvider"]
    try:
        session = onnxruntime().InferenceSession(graph, options, providers, enable_fallback=0)
    except SeqportError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise SeqportError(f"{path}: not enough memory for the model's weights") from error
        raise SeqportError(f"{path}: ONNX Runtime cannot load it ({first_line(error)})") from error
    if cuda is not None and session.get_providers()[0] != CUDA_PROVIDER:
        raise DeviceUnavailable("ONNX Runtime's CUDA provider did not load")
    _SESSIONS.add(session)
    return session


def _leak_inherited_sessions() -> None:
    """A session's destructor waits for its threads, and a forked child has none of them."""
    for session in _SESSIONS:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak_inherited_sessions)
