"""PEFT adapters. peft itself attaches and merges them, so that each variant comes out right."""

import dataclasses
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from seqport.errors import SeqportError, first_line, reading
from seqport.model.importers.hub import Repository
from seqport.model.weights import Weights, read_weights, refuse_weights

ADAPTER_CONFIG = "adapter_config.json"
_NAME = "seqport_adapter"  # it is part of the name of each of the adapter's own parameters
_TABLE = re.compile(r"\b(shared|embed_tokens|lm_head)(\.token_adapter)?(\.base_layer)?\.weight$")
# The first is active on some tokens only, the second adds layers, and the third imports a module.
_UNMERGEABLE = "alora_invocation_tokens", "layer_replication", "megatron_config"


class Adapter:
    def __init__(self, repository: Repository) -> None:
        self._repository, self._settings = repository, repository.read_json(ADAPTER_CONFIG)
        config = repository.require(ADAPTER_CONFIG)
        self.files = [config, repository.require("adapter_model.safetensors", "adapter_model.bin")]
        self._config = self._read_config()

    def find_base(self) -> Repository:
        """A relative path was written where the training ran, so it is also tried from above."""
        name = self._settings.get("base_model_name_or_path")
        advice = f"name the base: seqport export BASE --adapter {self._repository}"
        if not name or not isinstance(name, str):
            raise SeqportError(f"{self._repository}: its {ADAPTER_CONFIG} names no base; {advice}")
        places = Path(), *Path(self._repository.location).absolute().parents
        folder = next((p / name for p in places if (p / name / "config.json").is_file()), None)
        try:
            base = Repository(str(folder or name), None if folder else self._config.revision)
            base.require("config.json")
        except SeqportError as error:
            raise SeqportError(f"the adapter's base {error}; {advice}") from error
        return base

    def attach(self, model: Any) -> Any:
        import peft

        weights = read_weights(self.files[1])
        _resize(model, weights, self._config)
        with (
            reading(self._repository, "an adapter of this base"),
            warnings.catch_warnings(action="ignore"),
        ):
            adapted = peft.PeftModelForSeq2SeqLM(model, self._read_config(), _NAME)
            report = peft.set_peft_model_state_dict(adapted, weights, _NAME)
        # peft leaves a weight that the file lacks as it was drawn, with only a warning.
        stored = set(peft.get_peft_model_state_dict(adapted, None, _NAME, False, False))
        refuse_weights(
            self._repository,
            unknown=sorted(n for n in report.unexpected_keys if not _is_a_copy(n, weights, stored)),
            missing=sorted(stored - weights.keys()),
        )
        return adapted

    def merge(self, adapted: Any) -> Any:
        """Tied tables are untied first, since an adapter on one must not change the others."""
        seen: set[int] = set()
        for module in adapted.modules():
            if isinstance(weight := module._parameters.get("weight"), torch.nn.Parameter):
                if id(weight) in seen:
                    module.weight = torch.nn.Parameter(weight.detach().clone())
                seen.add(id(weight))
        adapted.get_base_model().config.tie_word_embeddings = False
        try:
            with warnings.catch_warnings(action="ignore"):
                merged = adapted.merge_and_unload()
        except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
            raise self._unmergeable(f"{self._kind} ({first_line(error)})") from error
        tables = {
            n: t for n, t in merged.state_dict().items() if re.search("embed_tokens|lm_head", n)
        }
        if lacking := [name for name, table in tables.items() if table.isnan().any()]:
            raise SeqportError(
                f"{self._repository}: its added tokens have no rows in {', '.join(lacking)}; "
                "save the adapter with save_embedding_layers=True"
            )
        return merged

    @property
    def _kind(self) -> str:
        return str(self._settings.get("peft_type"))

    def _unmergeable(self, what: str) -> SeqportError:
        return SeqportError(f"{self._repository}: {what} cannot be merged into the model's weights")

    def _read_config(self) -> Any:
        import peft

        if (kind := peft.PEFT_TYPE_TO_CONFIG_MAPPING.get(self._kind)) is None:
            raise SeqportError(f"{self._repository}: this peft has no adapter of type {self._kind}")
        if issubclass(kind, peft.PromptLearningConfig):
            raise self._unmergeable(f"an adapter of type {self._kind}")
        if used := [name for name in _UNMERGEABLE if self._settings.get(name)]:
            raise self._unmergeable(f"an adapter with {used[0]}")
        known = {field.name for field in dataclasses.fields(kind)}
        if unknown := sorted(n for n, value in self._settings.items() if value and n not in known):
            raise SeqportError(
                f"{self._repository}: upgrade peft, which lacks {', '.join(unknown)}"
            )
        with reading(self.files[0], "a valid config"), warnings.catch_warnings(action="ignore"):
            return kind(**{name: self._settings[name] for name in known & self._settings.keys()})


def _is_a_copy(name: str, weights: Weights, loaded: set[str]) -> bool:
    """A tied table's trainable rows are saved under each of its names, and loaded under one."""
    twins = (weights[other] for other in loaded & weights.keys() if "trainable_tokens" in other)
    return name in weights and any(torch.equal(weights[name], twin) for twin in twins)


@torch.no_grad()
def _resize(model: Any, weights: Weights, config: Any) -> None:
    """Give the base the vocabulary that the adapter was trained with.

    New rows are NaN, so that one which the adapter does not fill cannot pass for trained.
    """
    old = len(model.get_input_embeddings().weight)
    trained = getattr(config, "trainable_token_indices", None) or []
    trained = [i for ids in trained.values() for i in ids] if isinstance(trained, dict) else trained
    stored = (len(table) for name, table in weights.items() if _TABLE.search(name))
    if (rows := max(stored, default=max(old, 1 + max(trained, default=0)))) != old:
        model.resize_token_embeddings(rows, mean_resizing=False)
        for module in model.get_input_embeddings(), model.get_output_embeddings():
            module.weight[old:] = torch.nan
