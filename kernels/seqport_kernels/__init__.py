"""seqport's fused operators: give `LIBRARY` to `register_custom_ops_library`."""

import sys
from pathlib import Path

_SUFFIX = ".dll" if sys.platform == "win32" else ".so"
LIBRARY = Path(__file__).with_name("libseqport_kernels").with_suffix(_SUFFIX)
