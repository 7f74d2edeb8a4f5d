"""Files in Hugging Face's layout, in a folder or on the hub."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from seqport.bundle.lookalikes import refuse_lfs_pointer
from seqport.errors import SeqportError, first_line, reading

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_WEIGHT_SUFFIXES = ".pt", ".pth", ".bin", ".ckpt", ".safetensors"


class Repository:
    def __init__(self, location: str, revision: str | None = None) -> None:
        self.location, self.revision, path = location, revision, Path(location)
        self.commit: str | None = None  # on the hub, once a file has been found
        self._local, self._found = path.is_dir(), dict[str, Path | None]()
        is_id = _HUB_ID.fullmatch(location) and path.suffix not in _WEIGHT_SUFFIXES
        if not self._local and not is_id:
            raise SeqportError(f"{location}: no such file or folder")
        if self._local and revision:
            raise SeqportError(f"{location} is a folder, and only the hub has a --revision")

    def __str__(self) -> str:
        return self.location

    def find(self, name: str) -> Path | None:
        if name not in self._found:
            path = Path(self.location, name) if self._local else self._download(name)
            self._found[name] = found = path if path and path.is_file() else None
            if found:
                refuse_lfs_pointer(found)
        return self._found[name]

    def _download(self, name: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            path = Path(hf_hub_download(self.location, name, revision=self.revision))
        except Exception as error:
            unreached = isinstance(error, errors.LocalEntryNotFoundError)
            is_known = (
                try_to_load_from_cache(self.location, name, revision=self.revision)
                if unreached
                else None
            )
            is_lost = unreached and not (self.commit or is_known)
            if is_lost or not isinstance(error, errors.EntryNotFoundError):
                at = f" at revision {self.revision}" if self.revision else ""
                raise SeqportError(
                    f"{self}: no such file or folder, and the hub gave no {name}{at} "
                    f"({first_line(error)})"
                ) from error
            if unreached and name == "generation_config.json" and not is_known:
                log.warning("%s: the hub is out of reach, so any %s is unread", self, name)
            return None
        self.commit = path.parents[name.count("/")].name  # the cache names a snapshot so
        return path

    def require(self, *names: str) -> Path:
        """The first of `names` that exists."""
        for name in names:
            if path := self.find(name):
                return path
        raise SeqportError(f"{self}: has no {' or '.join(names)}")

    def read_json(self, name: str) -> dict[str, Any]:
        if (path := self.find(name)) is None:
            return {}
        with reading(path, "a JSON object"):
            return {**json.loads(path.read_text(encoding="utf-8-sig"))}

    def weight_files(self) -> list[Path]:
        """The one file of weights, or an index followed by its shards."""
        whole = "model.safetensors", "pytorch_model.bin"
        path = self.require(*(name + index for name in whole for index in ("", ".index.json")))
        if path.suffix != ".json":
            return [path]
        with reading(path, "an index of shards"):
            shards = sorted(set(self.read_json(path.name)["weight_map"].values()))
        return [path, *map(self.require, shards)]
