"""Altering a copy of a bundle, with its manifest kept in step."""

import dataclasses
import json
import shutil
from contextlib import contextmanager

import onnx
from onnx.inliner import inline_local_functions

from seqport.bundle.manifest import MANIFEST, FileRecord, Manifest

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 40448\n" % 7


def copy(bundle, folder):
    return shutil.copytree(bundle, folder / "bundle")


def reseal(bundle, manifest, **changes):
    files = {name: FileRecord.of(bundle / name) for name in manifest.files}
    dataclasses.replace(manifest, files=files, **changes).write(bundle)


@contextmanager
def editing(bundle, name, inline=False):
    """Yield a graph, weights included, and write it back. `inline` opens up its functions."""
    manifest, model = Manifest.read(bundle), onnx.load(bundle / name)
    model = inline_local_functions(model) if inline else model
    yield model.graph
    onnx.save(model, bundle / name)
    reseal(bundle, manifest)


def rewrite_weight(graph, name, change):
    [tensor] = [tensor for tensor in graph.initializer if tensor.name == name]
    array = onnx.numpy_helper.to_array(tensor)
    tensor.CopyFrom(onnx.numpy_helper.from_array(change(array).astype(array.dtype), name))


@contextmanager
def editing_manifest(bundle):
    """Yield the manifest's JSON, and write it back."""
    data = json.loads((bundle / MANIFEST).read_bytes())
    yield data
    (bundle / MANIFEST).write_text(json.dumps(data))


def as_format_3(bundle):
    search = dataclasses.asdict(Manifest.read(bundle).search)
    with editing_manifest(bundle) as data:
        for key in "requires", "language_table", "language_aliases", "platforms", "widths":
            del data[key]
        del data["source_langs"], data["prose"]
        data.update(format_version=3, search=search)
