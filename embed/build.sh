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
  [ "$(cat "$prefix/.whole" 2>/dev/null)" = "$*" ] && return
  need micromamba "micromamba to obtain $*; or see docs/embedding.md for what to install"
  rm -rf "$prefix"
  micromamba create --quiet --yes --prefix "$prefix" --override-channels -c conda-forge "$@"
  echo "$*" >"$prefix/.whole"
}

need "${CXX:-c++}" "a C++17 compiler (Debian: g++)"
need cmake "CMake 3.18 or later"

pip() {
  python=python3
  if ! python3 -m pip --version >/dev/null 2>&1; then
    from_conda_forge python python pip
    python=$fetched/python/bin/python
  fi
  "$python" -m pip -qq "$@"
}

jobs=$(getconf _NPROCESSORS_ONLN)

# Static libraries, so that the result can move. Without micromamba, the system's are used.
if command -v micromamba >/dev/null; then
  static=$fetched/static
  from_conda_forge static --no-deps nlohmann_json=3.12 utfcpp=4 cxxopts=3 pcre2 pcre2-static openssl libopenssl-static
  rm -f "$static"/lib/*.so*
  if [ ! -e "$static/lib/libsentencepiece.a" ]; then # only its source has no other dependency
    source=$fetched/sentencepiece
    pip download --no-deps --no-binary sentencepiece --dest "$source" sentencepiece==0.2.0
    tar -xf "$source"/*.tar.gz -C "$source" --strip-components 2
    cmake -S "$source" -B "$source/build" --log-level=ERROR -Wno-deprecated -DCMAKE_BUILD_TYPE=MinSizeRel \
      -DSPM_ENABLE_SHARED=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "-DCMAKE_CXX_FLAGS=-w -include cstdint" >/dev/null
    cmake --build "$source/build" --target sentencepiece-static --parallel "$jobs" >/dev/null
    cp "$source/src/sentencepiece_processor.h" "$static/include"
    cp "$source/build/src/libsentencepiece.a" "$static/lib"
  fi
  set -- "-DCMAKE_PREFIX_PATH=$static" "$@"
fi

# conda-forge's CPU library is too old, and the wheel has no headers: each gives its half.
root=${ONNXRUNTIME_ROOT:-$fetched/onnxruntime}
if [ -z "${ONNXRUNTIME_ROOT:-}" ] && [ ! -e "$root/LICENSE" ]; then
  from_conda_forge headers --no-deps 'onnxruntime-cpp=1.24.2=*cpu'
  rm -rf "$root"
  pip install --no-deps --target "$root/wheel" -c "$here/../constraints.txt" onnxruntime
  mkdir "$root/lib"
  cp -R "$fetched/headers/include" "$root/include"
  mv "$root"/wheel/onnxruntime/capi/libonnxruntime.so.1.* "$root/lib/libonnxruntime.so.1"
  mv "$root/wheel/onnxruntime/ThirdPartyNotices.txt" "$root/wheel/onnxruntime/LICENSE" "$root"
  rm -rf "$root/wheel"
fi

cmake -S "$here" -B "$build" --log-level=WARNING -U '*_LIBRARY' -U '*_INCLUDE' "-DONNXRUNTIME_ROOT=$root" \
  "-DSEQPORT_DEPENDENCIES=$fetched" "$@"
cmake --build "$build" --parallel "$jobs"
cmake --install "$build" --prefix "$build/prefix" >/dev/null
