"""Fetching a bundle from a Hugging Face hub into `huggingface_hub`'s cache.

That library is slow to import, so each function imports what it needs.
"""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from seqport.bundle.manifest import MANIFEST, Manifest, read_manifest_bytes
from seqport.errors import Damaged, SeqportError

log = logging.getLogger(__name__)

SCHEME = "hf://"
# As in hf://acme/en-de@refs/pr/3. The cache makes paths of these parts, so none may be `..`.
_ADDRESS = re.compile(
    r"""
    hf:// (?P<repository> \w[\w.-]* / \w[\w.-]* ) /?
    (?: @ (?P<revision> \w[\w.+-]* (?: / \w[\w.+-]* )* ) )?
    """,
    re.VERBOSE | re.ASCII,
)
_COMMIT = re.compile("[0-9a-f]{40}")
_LOG_IN = "set HF_TOKEN or run `hf auth login`"


@dataclass(frozen=True)
class Address:
    text: str  # as the user wrote it
    repository: str
    revision: str

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (parts := _ADDRESS.fullmatch(text)):
            raise SeqportError(f"{text!r:.200} is not of the form hf://OWNER/NAME[@REVISION]")
        return cls(text, parts["repository"], parts["revision"] or "main")


@contextmanager
def fetched(address: Address) -> Iterator[Path]:
    """Yield a folder with the manifest and the files that it lists, all from one commit.

    The cache's revision moves to that commit only if the block succeeds. So a bad upload, or a
    download that was cut short, leaves the last good version for use offline.
    """
    from huggingface_hub import hf_hub_download

    folder, _, manifest = fetch_manifest(address)
    for name in manifest.files:
        _download(address, name, folder.name)
    with _naming(address, folder):
        yield folder
    with suppress(Exception):  # the bundle is open, whatever has become of the hub
        if cached_folder(address) != folder:
            hf_hub_download(address.repository, MANIFEST, revision=address.revision)


def fetch_manifest(address: Address) -> tuple[Path, bytes, Manifest]:
    """Return the commit's folder in the cache, and the manifest's bytes and content."""
    path = _download(address, MANIFEST, _resolve(address))
    with _naming(address, path.parent):
        content = read_manifest_bytes(path.parent)
        try:
            return path.parent, content, Manifest.from_json(content, path)
        except SeqportError as error:
            if isinstance(error.__cause__, json.JSONDecodeError | UnicodeError):
                raise Damaged(path, "it is not valid JSON") from error
            raise


def cached_folder(address: Address) -> Path | None:
    """Find the revision's folder without asking the hub. The folder is named for its commit."""
    from huggingface_hub import try_to_load_from_cache

    with _explaining(address, MANIFEST):
        found = try_to_load_from_cache(address.repository, MANIFEST, revision=address.revision)
    return Path(found).parent if isinstance(found, str) else None


def _resolve(address: Address) -> str:
    """Return the revision's commit, or the cached one if the hub does not tell."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    if _COMMIT.fullmatch(address.revision):
        return address.revision
    with _explaining(address, MANIFEST):
        try:
            url = hf_hub_url(address.repository, MANIFEST, revision=address.revision)
            if commit := get_hf_file_metadata(url).commit_hash:
                return commit
            raise errors.FileMetadataError
        except (errors.RevisionNotFoundError, errors.EntryNotFoundError):
            raise
        except Exception as error:
            if not (cached := cached_folder(address)):
                raise
            if not isinstance(error, errors.OfflineModeIsEnabled):
                cause = _cause(error, address, MANIFEST)
                log.warning("using the cached copy of %s: %s", address.text, cause)
            return cached.name


def _download(address: Address, name: str, commit: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explaining(address, name):
        return Path(hf_hub_download(address.repository, name, revision=commit))


@contextmanager
def _naming(address: Address, folder: Path) -> Iterator[None]:
    """Put the address in place of the cache's folder, in an error about the bundle's files."""
    try:
        yield
    except SeqportError as error:
        message = str(error).replace(str(folder), address.text)
        if isinstance(error, Damaged):
            message += (
                f"; fetch it again with `hf download {address.repository} {error.path.name} "
                f"--revision {folder.name} --force-download`, and if it is still damaged, "
                "upload the bundle again"
            )
        error.args = (message,)
        raise


@contextmanager
def _explaining(address: Address, name: str) -> Iterator[None]:
    """The library's errors may quote a request's headers, so they are not quoted or chained."""
    try:
        yield
    except SeqportError:
        raise
    except Exception as error:
        raise SeqportError(f"{address.text}: {_cause(error, address, name)}") from None


def _cause(error: BaseException, address: Address, name: str) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__
    match error:
        case errors.OfflineModeIsEnabled():
            missing = "a version that has opened" if name == MANIFEST else name
            return f"{missing} is not in the cache, and offline mode is on; unset HF_HUB_OFFLINE"
        case errors.GatedRepoError():
            return f"the repository is gated; ask for access on its page, then {_LOG_IN}"
        case errors.RepositoryNotFoundError():
            return f"no such repository, or it is private; if it is private, {_LOG_IN}"
        case errors.RevisionNotFoundError():
            return f"no such revision as {address.revision}"
        case errors.RemoteEntryNotFoundError() if name == MANIFEST:
            return (
                f"not a bundle (it has no {MANIFEST}); if it is a checkpoint, "
                f"make one with `seqport export {address.repository} -o BUNDLE`"
            )
        case errors.RemoteEntryNotFoundError():
            return f"{name} is missing from the bundle; upload the whole folder again"
        case errors.HfHubHTTPError() if error.response.status_code in (401, 403):
            return f"the hub refused access; {_LOG_IN}, with a token that may read it"
        case errors.HfHubHTTPError():
            return f"the hub answered HTTP {error.response.status_code} for {name}"
        case errors.HFValidationError():
            return "not a valid name for a repository"
        case errors.FileMetadataError():
            return "what answered is not a hub; check HF_ENDPOINT and any proxy"
        case OSError(strerror=str(reason)):
            return f"cannot keep {name} in the cache ({reason}); HF_HUB_CACHE sets its folder"
    return (
        f"cannot reach the hub to fetch {name} ({type(error).__name__}); "
        "check the network, HF_ENDPOINT and HF_TOKEN"
    )
