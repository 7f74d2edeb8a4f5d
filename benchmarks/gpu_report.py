"""All that one GPU can tell in five minutes: values first, and then speed. It needs no network.

The report is Markdown, and is saved again after each result.
"""

import argparse
import datetime
import platform
import re
import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from benchmarks import gpu_speed, gpu_values
from seqport.bundle.files import replacing_file
from seqport.errors import SeqportError
from seqport.runtime import available_cores
from seqport.runtime.backends.cuda.provider import find_gpus, gpu_name
from seqport.runtime.backends.sessions import onnxruntime


class Report:
    def __init__(self, path: Path, machine: str) -> None:
        self._path, self._sections = path, {"Machine": machine}
        path.parent.mkdir(parents=True, exist_ok=True)

    def __str__(self) -> str:
        return "\n".join(f"## {title}\n\n{text}\n" for title, text in self._sections.items())

    def save(self, title: str, text: str) -> None:
        self._sections[title] = text
        with replacing_file(self._path) as file:
            file.write(str(self))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cpu rehearses it on the CPU provider")
    parser.add_argument(
        "--values-seconds",
        type=float,
        default=150,
        help="start no check after this (150); 0 runs none",
    )
    parser.add_argument(
        "--speed-seconds",
        type=float,
        default=120,
        help="start no figure after this (120); 0 measures none",
    )
    parser.add_argument("-k", default="", help="only the checks of values that pytest's -k selects")
    parser.add_argument("--output", type=Path, default=Path("build/gpu-report"), help="a folder")
    args = parser.parse_args()
    try:
        report = Report(args.output / "report.md", _machine(args.device))
    except SeqportError as error:
        parser.exit(2, f"cannot use {args.device}: {error}\n")
    is_right = True
    with tempfile.TemporaryDirectory() as scratch:
        models = gpu_speed.Models(Path(scratch), args.device)
        if args.speed_seconds:
            models.start_exporting()
        if args.values_seconds:
            log = args.output / "values.log"
            limits = args.k, time.time() + args.values_seconds
            is_right = gpu_values.check(
                args.device, *limits, log, lambda t: report.save("Values", t)
            )
        if args.speed_seconds:
            is_right &= gpu_speed.measure(
                models, args.speed_seconds, lambda text: report.save("Speed", text)
            )
    print(f"\n{report}\nThis is saved in {args.output}.")
    return 0 if is_right else 1


def _machine(device: str) -> str:
    gpu = "No GPU (a rehearsal)" if device == "cpu" else gpu_name(find_gpus(device, "fp16")[0])
    processor = platform.processor()
    if (cpuinfo := Path("/proc/cpuinfo")).exists():
        processor = next(iter(re.findall(r"model name\s*: (.*)", cpuinfo.read_text())), processor)
    return (
        f"{gpu}, with {available_cores()} cores of {processor}, on {datetime.date.today()}.\n"
        f"Python {platform.python_version()}, ONNX Runtime {onnxruntime().__version__}, "
        f"PyTorch {metadata.version('torch')}, Transformers {metadata.version('transformers')}."
    )


if __name__ == "__main__":
    sys.exit(main())
