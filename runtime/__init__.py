"""Decoding with a bundle on ONNX Runtime. Nothing here needs PyTorch."""

import os

# The library reads this as it loads; its own switch comes too late.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
