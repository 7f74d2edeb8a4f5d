"""Choosing tokens, one step at a time, as Transformers' generate() does."""
