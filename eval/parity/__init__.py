"""Comparing a bundle with its eager model, from token ids to whole searches."""
