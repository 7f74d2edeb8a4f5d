"""Build the double as the libraries that ONNX Runtime's CUDA provider links against.

    python build.py PACKAGES OUT

PACKAGES holds onnxruntime-gpu and NVIDIA's headers; OUT then goes on LD_LIBRARY_PATH. The double
shows placement, copies and capture. It computes nothing, so its values and timings mean nothing.
"""

import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
TRACED = re.compile("emm|geam|Matmul$|Synchronize|GraphLaunch|Memcpy|Memset|WaitEvent|HostFunc")
RUNTIME = "libcudart.so.13"
ALIASES = "libcublas.so.13", "libcublasLt.so.13", "libcurand.so.10", "libcuda.so.1"


def compile_library(source, path, *flags):
    command = ["gcc", "-shared", "-fPIC", "-w", "-O1", f"-Wl,-soname,{path.name}", "-o", path]
    subprocess.run([*command, "-xc", "-", *flags], input=source, text=True, check=True)


def main(packages, out):
    provider = packages / "onnxruntime/capi/libonnxruntime_providers_cuda.so"
    source = "".join((HERE / name).read_text() for name in ("trace.c", "runtime.c", "driver.c"))
    for line in subprocess.check_output(["nm", "-Du", provider], text=True).splitlines():
        name = line.split()[-1].split("@")[0]
        if re.match(r"_*cu", name) and not re.search(rf"\b{name}\s*\(", source):
            body = f'record("{name}");' if TRACED.search(name) else ""
            source += f"int {name}() {{ {body} return 0; }}\n"
    out.mkdir(parents=True, exist_ok=True)
    compile_library(source, out / RUNTIME, f"-I{packages / 'nvidia/cu13/include'}")
    for name in ALIASES:
        compile_library("", out / name, "-Wl,--no-as-needed", f"-L{out}", f"-l:{RUNTIME}")
    for real in (packages / "nvidia/cu13/lib").glob("libnvrtc*"):  # compiling needs no GPU
        (out / real.name).unlink(missing_ok=True)
        (out / real.name).symlink_to(real.relative_to(out))
    kernels = HERE.parents[2] / "kernels/src"
    flags = "-std=c++17", "-shared", "-fPIC", "-O1", "-fno-strict-aliasing", f"-I{kernels}"
    subprocess.run(["g++", *flags, HERE / "emulator.cpp", "-o", out / "libemulator.so"], check=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
