"""Holding a bundle against its eager model, and against references."""
