"""seqport's fused operators: give `LIBRARY` to `register_custom_ops_library`."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("libseqport_kernels.so")
