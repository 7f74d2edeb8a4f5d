"""Scoring outputs against references: test sets, metrics, significance and baselines."""
