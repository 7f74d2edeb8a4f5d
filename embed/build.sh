#!/bin/sh
# Build libseqport in the folder $1, and install it in $1/prefix. Further arguments go to CMake.
# What the machine lacks is obtained beside that folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
build=$(cd "$1" && pwd)
fetched=$(dirname "$build")/embed-dependencies
shift

need() {
  command -v "$1" >/dev/null || { echo "make embed needs $2" >&2; exit 2; }
}

from_conda_forge() {
  prefix=$fetched/$1
  shift
  [ -e "$prefix/.whole" ] && return
  need micromamba "micromamba to obtain $*; or install ONNX Runtime 1.25 or later (and set \
ONNXRUNTIME_ROOT), SentencePiece and nlohmann-json (Debian: libsentencepiece-dev nlohmann-json3-dev)"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
  touch "$prefix/.whole"
}

need "${CXX:-c++}" "a C++17 compiler (Debian: g++)"
need cmake "CMake 3.18 or later"

# A build by an older compiler, whose C++ library a host such as Node already has loaded.
if ! printf '#include <sentencepiece_processor.h>\n#include <nlohmann/json.hpp>\n' |
  "${CXX:-c++}" -std=c++17 -E -x c++ - >/dev/null 2>&1; then
  from_conda_forge libraries libsentencepiece=0.1.99 nlohmann_json=3.12
  set -- "-DCMAKE_PREFIX_PATH=$fetched/libraries" "$@"
fi

# conda-forge's CPU library is too old, and the wheel has no headers: each gives its half.
root=${ONNXRUNTIME_ROOT:-$fetched/onnxruntime}
if [ -z "${ONNXRUNTIME_ROOT:-}" ] && [ ! -e "$root/lib/libonnxruntime.so.1" ]; then
  from_conda_forge headers --no-deps 'onnxruntime-cpp=1.24.2=*cpu'
  python=python3
  if ! python3 -m pip --version >/dev/null 2>&1; then
    from_conda_forge python python pip
    python=$fetched/python/bin/python
  fi
  rm -rf "$root"
  "$python" -m pip install -qq --no-deps --target "$root/wheel" -c "$here/../constraints.txt" onnxruntime
  mkdir "$root/lib"
  cp -R "$fetched/headers/include" "$root/include"
  mv "$root"/wheel/onnxruntime/capi/libonnxruntime.so.1.* "$root/lib/libonnxruntime.so.1"
  rm -rf "$root/wheel"
fi

cmake -S "$here" -B "$build" --log-level=WARNING -U 'ONNXRUNTIME_*' "-DONNXRUNTIME_ROOT=$root" \
  "-DSEQPORT_DEPENDENCIES=$fetched" "$@"
cmake --build "$build" --parallel "$(getconf _NPROCESSORS_ONLN)"
cmake --install "$build" --prefix "$build/prefix" >/dev/null
