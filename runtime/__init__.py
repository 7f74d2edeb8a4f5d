"""Decoding with a bundle on ONNX Runtime. Nothing here needs PyTorch."""

import os

from seqport.runtime.documents.files.formats import (
    EXTENSIONS,
    INPUT_FORMATS,
    STREAMED,
    choose_format,
)
from seqport.runtime.documents.files.job import FileJob, FileResult, Flagged
from seqport.runtime.documents.files.whole import WholeFile
from seqport.runtime.engine.budget import Work
from seqport.runtime.jobs import Backlog, Job
from seqport.runtime.results import ALL_WARNINGS, WARNINGS, Result, Score, Token
from seqport.runtime.selftest import SelfTest
from seqport.runtime.settings import RunSettings, available_cores
from seqport.runtime.translator import Translator

__all__ = [
    "ALL_WARNINGS",
    "EXTENSIONS",
    "INPUT_FORMATS",
    "STREAMED",
    "WARNINGS",
    "Backlog",
    "FileJob",
    "FileResult",
    "Flagged",
    "Job",
    "Result",
    "RunSettings",
    "Score",
    "SelfTest",
    "Token",
    "Translator",
    "WholeFile",
    "Work",
    "available_cores",
    "choose_format",
]

# ONNX Runtime reads this when it is imported, which is at the first use of a bundle.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
