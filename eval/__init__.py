"""Checking a bundle against its eager model, a baseline, or another release."""

from seqport.eval.compare import compare
from seqport.eval.gate import evaluate
from seqport.eval.quality.user_metrics import batch_metric
from seqport.eval.reports.comparison import Comparison
from seqport.eval.reports.report import Report

__all__ = ["Comparison", "Report", "batch_metric", "compare", "evaluate"]
