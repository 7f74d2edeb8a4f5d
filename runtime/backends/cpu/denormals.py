"""Flushing denormal floats to zero on the worker threads.

A masked score's exponential underflows. On Intel processors each underflow traps to microcode,
which makes a softmax ten times as slow. ONNX Runtime has a switch, but only for its own pools and
for whichever thread opens the first session of the process.
"""

import ctypes
import platform

_FLUSH_TO_ZERO = 1 << 15


class _Environment(ctypes.Structure):
    """fenv_t"""

    _fields_ = ("x87", ctypes.c_byte * 28), ("mxcsr", ctypes.c_uint32)


def flush_denormals() -> None:
    """This changes the calling thread's arithmetic, so call it only on seqport's own threads."""
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        library, environment = ctypes.CDLL(None), _Environment()
        library.fegetenv(ctypes.byref(environment))
        environment.mxcsr |= _FLUSH_TO_ZERO
        library.fesetenv(ctypes.byref(environment))
