#!/bin/sh
# Build seqport-VERSION.jar in the folder $1, and print its path. JNA_JAR names JNA's jar.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
folder=${1:?usage: build.sh FOLDER}
jna=${JNA_JAR:-/usr/share/java/jna.jar}
command -v javac >/dev/null || { echo "make jar needs JDK 17 or later" >&2; exit 2; }
[ -e "$jna" ] || { echo "make jar needs JNA (Debian: libjna-java); set JNA_JAR to its jar" >&2; exit 2; }

version=$(sed -n 's/^project(seqport VERSION \([0-9.]*\).*/\1/p' "$here/../CMakeLists.txt")
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT

javac --release 17 -encoding UTF-8 -Xlint:all -cp "$jna" -d "$staging/jar" "$here"/src/seqport/*.java
mkdir -p "$staging/jar/META-INF" "$folder"
cp "$here/../../LICENSE" "$staging/jar/META-INF"
printf 'Automatic-Module-Name: seqport\nImplementation-Version: %s\n' "$version" >"$staging/manifest"
jar --create --file "$folder/seqport-$version.jar" --manifest "$staging/manifest" -C "$staging/jar" .
echo "$folder/seqport-$version.jar"
