"""Bundles behind HTTP. Nothing here needs PyTorch."""
