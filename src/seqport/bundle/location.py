"""Where a bundle is: in a folder, or at `hf://OWNER/NAME[@REVISION]`.

A location stays a string until it is known to be a folder, since `Path` turns `hf://` into `hf:/`.
"""

import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from seqport.bundle import hub
from seqport.bundle.manifest import Manifest, read_manifest_bytes
from seqport.errors import SeqportError

Location = str | os.PathLike[str]


def is_on_hub(location: Location) -> bool:
    return os.fspath(location).startswith(hub.SCHEME)


def opened(location: Location) -> AbstractContextManager[Path]:
    """Yield the bundle's folder. Read and verify its files inside the block."""
    return hub.fetched(_address(location)) if is_on_hub(location) else nullcontext(Path(location))


def read_manifest(location: Location) -> tuple[bytes, Manifest]:
    """Return the manifest's bytes and content. Nothing else is downloaded."""
    if is_on_hub(location):
        return hub.fetch_manifest(_address(location))[1:]
    content = read_manifest_bytes(Path(location))
    return content, Manifest.parse(content, Path(location))


def local_files(location: Location) -> list[Path]:
    """List the bundle's files on this machine, without asking the hub."""
    folder = hub.cached_folder(_address(location)) if is_on_hub(location) else Path(location)
    return [folder / name for name in Manifest.listed_files(folder) or ()] if folder else []


def absolute(location: Location) -> str:
    """Make a location independent of the working folder. Links are left to be followed later."""
    return os.fspath(location if is_on_hub(location) else Path(location).absolute())


def short_name(location: Location) -> str:
    """Return the name of the folder, or of the repository without its owner."""
    if is_on_hub(location):
        return _address(location).repository.partition("/")[2]
    return Path(location).resolve().name


def refuse_upload(target: Location) -> None:
    """Writing to an address would only make a folder named `hf:`."""
    if Path(target).parts[:1] == ("hf:",):
        raise SeqportError(
            "seqport does not upload to hf://; write to this machine, "
            "then run `hf upload OWNER/NAME PATH`"
        )


def _address(location: Location) -> hub.Address:
    return hub.Address.parse(os.fspath(location))
