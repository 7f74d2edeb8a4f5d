"""A Hugging Face checkpoint's parts: the base model, any adapter, and the tokenizer."""

import copy
import json
import re
import shutil
import sys
import tempfile
import warnings
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from seqport.bundle.files import sha256_of_all
from seqport.errors import SeqportError, reading
from seqport.model.importers import lookalikes
from seqport.model.importers.adapters import ADAPTER_CONFIG, Adapter
from seqport.model.importers.hub import Repository
from seqport.model.weights import WRAPPERS, Weights, read_weights, refuse_weights
from seqport.options import ImportOptions

_VOCABULARIES = (
    "tokenizer.json",
    "spiece.model",
    "sentencepiece.bpe.model",
    "vocab.json",
    "vocab.txt",
    "vocab-src.json",
    "tokenizer.model",
)
_BESIDE_A_VOCABULARY = (
    *("tokenizer_config.json", "added_tokens.json", "special_tokens_map.json", "merges.txt"),
    *("source.spm", "target.spm", "target_vocab.json", "vocab-tgt.json"),
)
_NEVER_READ = re.compile(r"\.(pooler|seq_relationship)\.")  # what BERT has for other tasks


class Pretrained:
    """`named` is what the user named, which may be an adapter alone."""

    def __init__(self, location: str, options: ImportOptions) -> None:
        self.named = self.base = Repository(location, options.revision)
        has_config, has_adapter = (self.named.find(n) for n in ("config.json", ADAPTER_CONFIG))
        if has_adapter and options.adapter:
            raise SeqportError(f"{location} holds an adapter already, so drop --adapter")
        own = Repository(options.adapter) if options.adapter else has_adapter and self.named
        self.adapter = Adapter(own) if own else None
        if self.adapter and has_adapter and not (has_config and self._has_weights()):
            self.base = self.adapter.find_base()
        if self.base.find("config.json") is None:
            lookalikes.refuse_by_files(self.base, self.base.find)
            raise SeqportError(
                f"{self.base}: has no config.json; for a bare state dict, name the file itself"
            )
        if not (model_type := self.base.read_json("config.json").get("model_type")):
            lookalikes.refuse_by_files(self.base, self.base.find)
            raise SeqportError(f"{self.base}: its config.json names no model_type")
        self.model_type = str(model_type)
        self._layers = [own, self.base] if own else [self.base]  # the first with a file gives it
        self._given_tokenizer = options.tokenizer

    def __str__(self) -> str:
        return str(self.named)

    def read_json(self, name: str) -> dict[str, Any]:
        return next(filter(None, (each.read_json(name) for each in self._layers)), {})

    def card_languages(self) -> list[str]:
        """The `language` in the front matter of the model's README.md."""
        from huggingface_hub import metadata_load

        if (path := self.base.find("README.md")) is None:
            return []
        with reading(path, "a model card"):
            listed = (metadata_load(path) or {}).get("language") or []
        listed = listed if isinstance(listed, list) else [listed]
        return ["no" if code is False else str(code) for code in listed]  # YAML's Norwegian

    @cached_property
    def sha256(self) -> str:
        names = *_VOCABULARIES, *_BESIDE_A_VOCABULARY
        vocabulary = filter(None, map(self.tokenizer_files.find, names))
        adapter = self.adapter.files if self.adapter else []
        return sha256_of_all([*self.base.weight_files(), *adapter, *vocabulary])

    @cached_property
    def config(self) -> Any:
        """The base's, with its family's defaults, and with the size that an adapter gave it."""
        return self._merged.config if self.adapter else self._base_config

    @property
    def maps_weights(self) -> bool:
        """Whether `read_weights` only maps files into memory."""
        return not self.adapter and self.base.weight_files()[-1].suffix == ".safetensors"

    def read_weights(self) -> Weights:
        if self.adapter:
            return dict(self._merged.state_dict())
        files = (path for path in self.base.weight_files() if path.suffix != ".json")
        return {name: tensor for path in files for name, tensor in read_weights(path).items()}

    def load_merged_model(self) -> Any:
        """For an architecture whose weights no importer checks."""
        return self._merged if self.adapter else self.load_model(is_strict=True)

    def load_model(self, is_strict: bool = False) -> Any:
        """Load it with Transformers, and with peft if it has an adapter, which stays unmerged.

        Transformers sees a folder of links to the base's files alone. It would otherwise apply
        an adapter itself, and ask a service on the hub to convert pickled weights.
        """
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
            reading(self.base, "loadable by Transformers"),
        ):
            # On Windows a link needs a privilege, and a mapped copy could not be deleted.
            on_windows = sys.platform == "win32"
            for path in self.base.weight_files():
                if on_windows:
                    shutil.copyfile(path, Path(folder, path.name))
                else:
                    Path(folder, path.name).symlink_to(path.resolve())
            model, report = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                folder,
                config=copy.deepcopy(self._base_config),
                generation_config=transformers.GenerationConfig(),  # each call states them all
                disable_mmap=on_windows or None,  # None leaves the choice to Transformers
                dtype=torch.float32,
                key_mapping={WRAPPERS.pattern: ""},
                output_loading_info=True,
                trust_remote_code=False,
            )
        missing, unknown = (
            sorted(name for name in report[kind] if not _NEVER_READ.search(name))
            for kind in ("missing_keys", "unexpected_keys")
        )
        origin = f"{self.base}, as Transformers loads it"
        refuse_weights(origin, unknown=unknown if is_strict else [], missing=missing)
        return (self.adapter.attach(model) if self.adapter else model).eval()

    @cached_property
    def tokenizer_files(self) -> Repository:
        if given := self._given_tokenizer:
            places = [Repository(str(Path(given).parent) if Path(given).is_file() else given)]
        else:
            places = self._layers
        for place in places:
            stated = (place.read_json(name) for name in ("config.json", "tokenizer_config.json"))
            needs_none = any(each.get("tokenizer_class") == "ByT5Tokenizer" for each in stated)
            if needs_none or any(map(place.find, _VOCABULARIES)):
                return place
        advice = "" if given else "; name the model that it was trained from with --tokenizer"
        raise SeqportError(f"{places[0]}: has no tokenizer.json or other vocabulary{advice}")

    @cached_property
    def tokenizer(self) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        place = self.tokenizer_files
        load = partial(
            transformers.AutoTokenizer.from_pretrained,
            place.location,
            revision=place.revision,
            config=self._base_config,
            trust_remote_code=False,
        )
        with reading(place, "a readable tokenizer"), warnings.catch_warnings(action="ignore"):
            tokenizer = load()
            if tags := _lost_tags(tokenizer, place):
                # A mask that is named as such would take the first tag's id.
                in_order = [*tags, tokenizer.mask_token]
                tokenizer = load(mask_token=tokenizer.unk_token, extra_special_tokens=in_order)
        _restore_fallback(tokenizer)
        return tokenizer

    @cached_property
    def _base_config(self) -> Any:
        """Read by Transformers' own class, and never by the checkpoint's code."""
        from transformers import AutoConfig

        with reading(path := self.base.require("config.json"), "a valid config"):
            return AutoConfig.from_pretrained(path, trust_remote_code=False)

    @cached_property
    def _merged(self) -> Any:
        assert self.adapter is not None
        return self.adapter.merge(self.load_model())

    def _has_weights(self) -> bool:
        names = "model.safetensors", "pytorch_model.bin"
        return any(self.named.find(name + index) for name in names for index in ("", ".index.json"))


def _lost_tags(tokenizer: Any, place: Repository) -> list[str]:
    """Without a `tokenizer.json`, Transformers 5 drops the tags that NLLB's files list.

    Their ids follow the last piece's, and the mask's comes only after them.
    """
    if type(tokenizer).__name__ != "NllbTokenizer":
        return []
    tags = place.read_json("special_tokens_map.json").get("additional_special_tokens") or []
    known = tokenizer.get_vocab()
    return tags if all(isinstance(tag, str) and tag not in known for tag in tags) else []


def _restore_fallback(tokenizer: Any) -> None:
    """Make unknown characters what SentencePiece makes them, which the model was trained on.

    Transformers 5 turns a T5 vocabulary's byte fallback off, and takes its unknown id to be 2.
    """
    from tokenizers import decoders, models

    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is None or not isinstance(backend.model, models.Unigram):
        return
    has_bytes = backend.model.token_to_id("<0xFF>") is not None
    unknown = backend.model.token_to_id(str(tokenizer.unk_token))
    stated = json.loads(backend.to_str())["model"]
    if unknown is not None and (stated["unk_id"], stated["byte_fallback"]) != (unknown, has_bytes):
        backend.model = models.Unigram(list(map(tuple, stated["vocab"])), unknown, has_bytes)
        if has_bytes:
            backend.decoder = decoders.Sequence([decoders.ByteFallback(), backend.decoder])
