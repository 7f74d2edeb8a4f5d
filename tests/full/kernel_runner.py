"""Runs models with the kernels, for a test in another Python. Both ways, the pipes carry pickles.

It first sends the name of its instruction set. Each `(model, feed)` is then answered with the
outputs and the types of the nodes that ran, or with the text of an error.
"""

import ctypes
import json
import pickle
import sys
from pathlib import Path

import onnxruntime
from seqport_kernels import LIBRARY


def instruction_set():
    function = ctypes.CDLL(str(LIBRARY)).seqport_kernels_instruction_set
    function.restype = ctypes.c_char_p
    return (function() or b"none").decode()


def profiled_run(model, feed):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.enable_profiling = True
    options.register_custom_ops_library(str(LIBRARY))
    session = onnxruntime.InferenceSession(model, options)
    outputs = session.run(None, feed)
    events = json.loads(Path(session.end_profiling()).read_text())
    return outputs, [event["args"]["op_name"] for event in events if event["cat"] == "Node"]


def send(answer):
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    send(instruction_set())
    while sys.stdin.buffer.peek():
        try:
            send(profiled_run(*pickle.load(sys.stdin.buffer)))
        except Exception as error:
            send(str(error))
