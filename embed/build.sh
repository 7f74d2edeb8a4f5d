#!/bin/sh
# Build libseqport in the folder $1, and install it in $1/prefix. Further arguments go to CMake.
# It needs a compiler and pip. The rest is obtained, at pinned versions, beside that folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"
build=$(cd "$1" && pwd)
fetched=$(dirname "$build")/embed-dependencies
prefix=$fetched/prefix
shift

command -v "${CXX:-c++}" >/dev/null || [ -n "${CMAKE_TOOLCHAIN_FILE:-}" ] ||
  { echo "make embed needs a C++17 compiler (Debian: g++)" >&2; exit 2; }
python=${PYTHON:-python3}
jobs=$(getconf _NPROCESSORS_ONLN)

pip() {
  "$python" -m pip -qq --disable-pip-version-check "$@" --no-deps -c "$here/../constraints.txt"
}

[ -e "$fetched/rattler" ] || pip install --target "$fetched/rattler" py-rattler
PATH=$PATH:$fetched/cmake/cmake/data/bin
command -v cmake >/dev/null || pip install --target "$fetched/cmake" cmake

# The libraries are static, so that the result can move.
PYTHONPATH=$fetched/rattler "$python" "$here/../kernels/obtain.py" "$prefix" onnxruntime-cpp libhwy \
  nlohmann_json utfcpp cxxopts pcre2 pcre2-static openssl libopenssl-static

if [ ! -e "$prefix/lib/libsentencepiece.a" ]; then # only its source has no other dependency
  source=$fetched/sentencepiece-source
  echo "sentencepiece==0.2.0 --hash=sha256:a52c19171daaf2e697dc6cbe67684e0fa341b1248966f6aebb541de654d15843" >"$fetched/sentencepiece.txt"
  "$python" -m pip -qq download --no-deps --no-binary sentencepiece --dest "$source" -r "$fetched/sentencepiece.txt"
  tar -xf "$source"/*.tar.gz -C "$source" --strip-components 2
  cmake -S "$source" -B "$source/build" --log-level=ERROR -Wno-deprecated -DCMAKE_BUILD_TYPE=MinSizeRel \
    -DSPM_ENABLE_SHARED=OFF -DCMAKE_POLICY_VERSION_MINIMUM=3.5 "-DCMAKE_CXX_FLAGS=-w -include cstdint" >/dev/null
  cmake --build "$source/build" --target sentencepiece-static --parallel "$jobs" >/dev/null
  mkdir -p "$prefix/licences/sentencepiece"
  (cd "$source" && find . -name LICENSE -exec cp --parents {} "$prefix/licences/sentencepiece" \;)
  cp "$source/src/sentencepiece_processor.h" "$prefix/include"
  cp "$source/build/src/libsentencepiece.a" "$prefix/lib"
fi

# conda-forge's CPU library is too old, and the wheel has no headers: each gives its half.
if [ -z "${ONNXRUNTIME_ROOT:-}" ] && [ ! -e "$prefix/lib/libonnxruntime.so.1" ]; then
  wheel=$fetched/wheel
  rm -rf "$wheel"
  pip install --target "$wheel" onnxruntime
  mv "$wheel/onnxruntime/ThirdPartyNotices.txt" "$prefix/licences/onnxruntime-cpp"
  mv "$wheel"/onnxruntime/capi/libonnxruntime.so.1.* "$prefix/lib/libonnxruntime.so.1"
  rm -rf "$wheel"
fi

cmake -S "$here" -B "$build" --log-level=WARNING -U '*_LIBRARY' -U '*_INCLUDE' \
  "-DONNXRUNTIME_ROOT=${ONNXRUNTIME_ROOT:-$prefix}" "-DCMAKE_PREFIX_PATH=$prefix" "$@"
cmake --build "$build" --parallel "$jobs"
cmake --install "$build" --prefix "$build/prefix" >/dev/null
