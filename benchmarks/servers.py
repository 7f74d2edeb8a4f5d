"""`seqport serve` on a free loopback port."""

import contextlib
import json
import subprocess
import sys
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def serving(bundle: Path, threads: int, *flags: str) -> Iterator[tuple[str, int]]:
    """Yield its address and its process id."""
    command = [sys.executable, "-m", "seqport", "serve", str(bundle), "--host=127.0.0.1"]
    command += ["--port=0", "--device=cpu", f"--threads={threads}", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            printed = ""
            while "http://127.0.0.1:" not in printed:
                if not (line := process.stderr.readline()):
                    sys.exit(f"seqport serve failed:\n{printed}")
                printed += line
            yield printed.split()[-1], process.pid
        finally:
            process.terminate()


def generate(url: str, text: str | list[str], options: dict[str, Any] | None = None) -> None:
    body = json.dumps({"input": text, "options": options or {}}).encode()
    headers = {"Content-Type": "application/json"}
    with _NO_PROXY.open(urllib.request.Request(f"{url}/v1/generate", body, headers)) as reply:
        reply.read()
