"""A process's memory, on Linux."""

import re
import sys
from pathlib import Path

import pytest

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


def resident_megabytes(process_id="self"):
    [kilobytes] = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(kilobytes) / 1024
