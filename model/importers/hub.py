"""A checkpoint in Hugging Face's layout, in a folder or on the hub."""

import json
import logging
import re
import warnings
from functools import cached_property
from pathlib import Path
from typing import Any

from seqport.errors import SeqportError, first_line, reading
from seqport.model.weights import Weights, read_weights

log = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_WEIGHT_SUFFIXES = ".pt", ".pth", ".bin", ".ckpt", ".safetensors"


class Repository:
    def __init__(self, location: str) -> None:
        self.location, path = location, Path(location)
        self._local = path.is_dir()
        is_id = _HUB_ID.fullmatch(location) and path.suffix not in _WEIGHT_SUFFIXES
        if not self._local and not is_id:
            raise SeqportError(f"{location}: no such file or folder")
        if self.find("config.json") is None:
            raise SeqportError(
                f"{location}: has no config.json; for a bare state dict, name the file itself"
            )
        self.model_type = str(self.read_json("config.json").get("model_type"))

    def __str__(self) -> str:
        return self.location

    def find(self, name: str) -> Path | None:
        if self._local:
            path = Path(self.location, name)
            return path if path.is_file() else None
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            return Path(hf_hub_download(self.location, name))
        except Exception as error:
            if isinstance(error, errors.EntryNotFoundError) and name != "config.json":
                unreached = isinstance(error, errors.LocalEntryNotFoundError)
                if (
                    unreached
                    and name == "generation_config.json"
                    and not try_to_load_from_cache(self.location, name)
                ):
                    log.warning("%s: the hub is out of reach, so any %s is unread", self, name)
                return None
            raise SeqportError(
                f"{self}: no such file or folder, and the hub gave no {name} ({first_line(error)})"
            ) from error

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

    @cached_property
    def config(self) -> Any:
        """`config.json` with its family's defaults, by Transformers' class and never its own."""
        from transformers import AutoConfig

        with reading(self.require("config.json"), "a valid config"):
            return AutoConfig.from_pretrained(self.location, trust_remote_code=False)

    @cached_property
    def tokenizer(self) -> Any:
        import transformers

        self.require("tokenizer.json", "spiece.model", "sentencepiece.bpe.model", "vocab.json")
        transformers.logging.set_verbosity_error()
        with reading(self, "a readable tokenizer"), warnings.catch_warnings(action="ignore"):
            return transformers.AutoTokenizer.from_pretrained(
                self.location, trust_remote_code=False
            )

    def read_weights(self) -> Weights:
        whole = "model.safetensors", "pytorch_model.bin"
        path = self.require(*(name + index for name in whole for index in ("", ".index.json")))
        if path.suffix != ".json":
            return read_weights(path)
        with reading(path, "an index of shards"):
            shards = sorted(set(self.read_json(path.name)["weight_map"].values()))
        return {k: v for shard in shards for k, v in read_weights(self.require(shard)).items()}
