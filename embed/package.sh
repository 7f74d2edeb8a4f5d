#!/bin/sh
# Pack what build.sh made in the folder $1, with ONNX Runtime and the licences, beside that folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
parent=$(dirname "$build")
fetched=$parent/embed-dependencies
PATH=$PATH:$fetched/cmake/cmake/data/bin

name=seqport-$("$build/seqport-translate" --version)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
licences=$staging/$name/licences

cmake --install "$build" --prefix "$staging/$name" --strip >/dev/null
link=$(find "$staging" -name libonnxruntime.so.1)
cp --remove-destination "$(readlink -f "$link")" "$link"

cp -R "$fetched/prefix/licences" "$licences"
rm -rf "$licences"/*-static
mv "$licences/onnxruntime-cpp" "$licences/onnxruntime"
[ -z "${ONNXRUNTIME_ROOT:-}" ] || cp "$ONNXRUNTIME_ROOT/ThirdPartyNotices.txt" "$licences/onnxruntime"
mkdir "$licences/seqport"
cp "$here/../LICENSE" "$here/js/NOTICE" "$licences/seqport"

tar -czf "$parent/$name.tar.gz" -C "$staging" --owner 0 --group 0 "$name"
echo "$parent/$name.tar.gz"
