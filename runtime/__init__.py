"""Decoding with a bundle on ONNX Runtime. Nothing here needs PyTorch."""

import os

from seqport.runtime.engine.budget import Work
from seqport.runtime.jobs import Backlog, Job
from seqport.runtime.results import ALL_WARNINGS, WARNINGS, Result, Score, Token
from seqport.runtime.selftest import SelfTest
from seqport.runtime.settings import RunSettings, available_cores
from seqport.runtime.translator import Translator

__all__ = [
    "ALL_WARNINGS",
    "WARNINGS",
    "Backlog",
    "Job",
    "Result",
    "RunSettings",
    "Score",
    "SelfTest",
    "Token",
    "Translator",
    "Work",
    "available_cores",
]

# ONNX Runtime reads this when it is imported, which is at the first use of a bundle.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
