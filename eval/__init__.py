"""Checking a bundle against its eager model, against references, and against a baseline."""

from seqport.eval.gate import evaluate
from seqport.eval.reports.report import Report

__all__ = ["Report", "evaluate"]
