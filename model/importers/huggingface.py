"""What the Hugging Face families share, and Transformers' own model as their oracle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqport.errors import SeqportError, reading
from seqport.hints import Hints
from seqport.manifest import SpecialIds, Vocabulary
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Activation, Config
from seqport.model.importers import generation
from seqport.model.importers.hub import Repository
from seqport.model.oracle import Oracle, as_tensors
from seqport.model.vocabularies import read_vocabulary
from seqport.model.weights import Weights, assemble
from seqport.options import SearchOptions
from seqport.padding import Ids

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


@dataclass(frozen=True, kw_only=True)
class TextSide:
    """How a family turns text into ids."""

    source: Vocabulary
    target: Vocabulary
    files: dict[str, bytes]
    before_source: tuple[int, ...] = ()
    after_source: tuple[int, ...] = ()
    prefix: str = ""
    source_lang: str | None = None
    target_lang: str | None = None


@dataclass(frozen=True)
class Family:
    config: Callable[[Any], Config]  # from Transformers' config object
    weights: Callable[[Weights, Any], Weights]  # from their names to ours
    text: Callable[[Repository, Config, Hints], TextSide]


def load(repository: Repository, family: Family, hints: Hints) -> Checkpoint:
    if flags := hints.flags_for_bare_weights():
        raise SeqportError(f"{repository} has a config of its own, so drop {', '.join(flags)}")
    config = family.config(repository.config)
    settings = generation.read_settings(repository)
    start, end = generation.start_and_end(settings, repository)
    search = generation.search_options(settings, end, repository)
    text = family.text(repository, config, hints)
    special = SpecialIds(start, end, None, text.before_source, text.after_source)
    weights = family.weights(repository.read_weights(), repository.config)
    return Checkpoint(
        family=repository.model_type,
        model=assemble(config, weights, repository),
        oracle=TransformersOracle(repository, special),
        source_vocabulary=text.source,
        target_vocabulary=text.target,
        special_ids=special,
        files=text.files,
        search=search,
        source_lang=text.source_lang,
        target_lang=text.target_lang,
        prefix=text.prefix,
    )


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise SeqportError(f"the activation {name!r} is not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


def shared_vocabulary(
    repository: Repository, size: int, *names: str
) -> tuple[Vocabulary, dict[str, bytes]]:
    """The first of the tokenizer files `names` that the repository has."""
    path = repository.require(*names)
    found = read_vocabulary(path)
    if found.size > size:
        raise SeqportError(f"{path} has {found.size} entries, but the model only {size}")
    entry = found.entry("tokenizer", size)
    return entry, {str(entry.file): found.content}


def tie(weights: Weights, *names: str) -> None:
    """Give each absent one of `names`, and each equal copy, the first tensor among them."""
    if present := [weights[name] for name in names if name in weights]:
        for name in names:
            if name not in weights or torch.equal(weights[name], present[0]):
                weights[name] = present[0]


class TransformersOracle(Oracle):
    def __init__(self, repository: Repository, special: SpecialIds) -> None:
        super().__init__(special)
        self._repository = repository

    @cached_property
    def model(self) -> Any:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with reading(self._repository, "a model that Transformers can load"):
            model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self._repository.location, dtype=torch.float32, trust_remote_code=False
            )
        model.generation_config = transformers.GenerationConfig()  # each call states them all
        return model.eval()

    @torch.no_grad()
    def logits(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        source, mask = as_tensors(sources)
        target = as_tensors(targets)[0]
        return self.model(source, mask.long(), decoder_input_ids=target, use_cache=False).logits

    def generate(self, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
        source, mask = as_tensors(sources)
        arguments = generation.generation_arguments(options, self.special)
        rows = self.model.generate(source, attention_mask=mask.long(), **arguments)
        return [self._without_padding(row[1:]) for row in rows.tolist()]

    def _without_padding(self, ids: list[int]) -> list[int]:
        ends = (i + 1 for i, token in enumerate(ids) if token in self.special.end)
        return ids[: next(ends, len(ids))]
