"""The outcome of an evaluation, and its renderings."""
