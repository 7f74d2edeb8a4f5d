import subprocess
import sys

BROADCAST_ON_A_FULL_HEAP = """
import ctypes, resource
import numpy as np
from seqport.runtime.engine.threads import start_pool

libc = ctypes.CDLL(None)
libc.mallopt(-8, 1)  # M_ARENA_MAX, or the thread would have a reserve of its own
libc.malloc.restype = ctypes.c_void_p

def broadcast():
    logits, normalizers = np.full((64, 8, 16), 3.0), np.ones((64, 8, 1))
    resource.setrlimit(resource.RLIMIT_AS, (0, resource.RLIM_INFINITY))
    while libc.malloc(4096):
        pass
    np.subtract(logits, normalizers, out=logits)
    resource.setrlimit(resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
    return logits.mean()

print(start_pool(1, "test", runs_graphs=True).submit(broadcast).result())
"""


def test_numpy_does_not_crash_a_worker_when_the_heap_is_full():
    done = subprocess.run([sys.executable, "-c", BROADCAST_ON_A_FULL_HEAP], capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"2.0\n")
