"""Obtain C++ dependencies from conda-forge, for a build that has only a compiler and pip.

    python obtain.py PREFIX PACKAGE...

It fills PREFIX/include, PREFIX/lib with static libraries, and PREFIX/licences.
"""

import asyncio
import shutil
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

# Only their headers are used, so one build of each serves every platform.
HEADERS = {
    "cxxopts": "3.2.1 h74c10a1_1",
    "libhwy": "1.4.0 h57c4cff_2",
    "nlohmann_json": "3.12.0 h54a6638_2",
    "onnxruntime-cpp": "1.24.2 hc421db2_0_cpu",
    "utfcpp": "4.09 ha770c72_0",
}
LIBRARIES = {
    "libopenssl-static": "3.6.4",
    "openssl": "3.6.4",
    "pcre2": "10.47",
    "pcre2-static": "10.47",
}


async def obtain(name: str, prefix: Path) -> None:
    pin = f"{name} =={(HEADERS | LIBRARIES)[name]}"
    stamp = prefix / "obtained" / name
    if stamp.exists() and stamp.read_text() == pin:
        return
    platform = "linux-64" if name in HEADERS else str(rattler.Platform.current())
    [builds] = await rattler.Gateway().query(["conda-forge"], [platform], [pin], recursive=False)
    if not builds:
        raise LookupError(f"conda-forge has no {pin} for {platform}")
    build = min(builds, key=lambda each: each.build_number)  # so that a later one changes nothing
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder)
        await download_and_extract(rattler.Client(), build.url, package, build.sha256)
        for part, place in ("include", "include"), ("info/licenses", f"licences/{name}"):
            if (package / part).exists():
                shutil.copytree(package / part, prefix / place, dirs_exist_ok=True)
        for library in package.glob("lib/*.a") if name in LIBRARIES else ():
            (prefix / "lib").mkdir(exist_ok=True)
            shutil.copy(library, prefix / "lib")
    stamp.parent.mkdir(exist_ok=True)
    stamp.write_text(pin)


async def main(prefix: str, *names: str) -> str | None:
    """Return an error, if there is one."""
    for name in names:
        try:
            await obtain(name, Path(prefix))
        except Exception as error:  # rattler's errors have no common base
            return f"cannot obtain {name} from conda-forge: {str(error).splitlines()[0]}"
    return None


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
