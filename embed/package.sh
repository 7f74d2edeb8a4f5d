#!/bin/sh
# Pack what build.sh made in the folder $1, with ONNX Runtime and the licences, beside that folder.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
build=$(cd "$1" && pwd)
parent=$(dirname "$build")
fetched=$parent/embed-dependencies
runtime=${ONNXRUNTIME_ROOT:-$fetched/onnxruntime}
if [ ! -e "$fetched/static/lib/libsentencepiece.a" ]; then
  echo "make package needs micromamba, to obtain static libraries" >&2
  exit 2
fi

name=seqport-$("$build/seqport-translate" --version)-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m)
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
licences=$staging/$name/licences

cmake --install "$build" --prefix "$staging/$name" --strip >/dev/null
link=$(find "$staging" -name libonnxruntime.so.1)
cp --remove-destination "$(readlink -f "$link")" "$link"

mkdir -p "$licences/seqport" "$licences/onnxruntime"
cp "$here/../LICENSE" "$here/js/NOTICE" "$licences/seqport"
cp "$runtime/LICENSE" "$runtime/ThirdPartyNotices.txt" "$licences/onnxruntime"
(cd "$fetched" && find sentencepiece -name LICENSE -exec cp --parents {} "$licences" \;)
for record in "$fetched"/static/conda-meta/*.json "$fetched"/highway/conda-meta/*.json; do
  case $record in *-static-* | */utfcpp-*) continue ;; esac # Boost's licence asks no notice in a binary
  unpacked=$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$record")
  cp -R "$unpacked/info/licenses" "$licences/$(basename "$unpacked")"
done

tar -czf "$parent/$name.tar.gz" -C "$staging" --owner 0 --group 0 "$name"
echo "$parent/$name.tar.gz"
