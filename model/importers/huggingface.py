"""What the Hugging Face families share, and Transformers' own model as their oracle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from seqport.arrays import Ids
from seqport.bundle.manifest import SpecialIds
from seqport.errors import SeqportError, reading
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Activation, Config
from seqport.model.importers import generation
from seqport.model.importers.hub import Repository
from seqport.model.importers.tokenization import TextSide
from seqport.model.oracle import Oracle, as_tensors
from seqport.model.weights import Weights, assemble
from seqport.options import ImportOptions, SearchOptions

_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


@dataclass(frozen=True)
class Family:
    config: Callable[[Any], Config]  # from Transformers' config object
    weights: Callable[[Weights, Config], Weights]  # from their names to ours
    text: Callable[[Repository, Config, ImportOptions], TextSide]


def load(repository: Repository, family: Family, options: ImportOptions) -> Checkpoint:
    if flags := options.flags_for_bare_weights():
        raise SeqportError(f"{repository} has a config of its own, so drop {', '.join(flags)}")
    config = family.config(repository.config)
    settings = generation.read_settings(repository)
    start, end = generation.start_and_end(settings, repository)
    search = generation.search_options(settings, end, repository)
    text = family.text(repository, config, options)
    special = SpecialIds(start, end, None, text.before_source, text.after_source)
    languages, source_lang, target_lang = text.languages, text.source_lang, text.target_lang
    if languages:
        codes = {i: code for code, i in languages.ids.items()}
        target_lang = (
            options.target_lang or codes.get(search.forced_first_id or start) or target_lang
        )
        special, search = special.tagged(search, languages, source_lang, target_lang)
    weights = family.weights(repository.read_weights(), config)
    return Checkpoint(
        family=repository.model_type,
        model=assemble(config, weights, repository),
        oracle=TransformersOracle(repository, special, source_lang),
        source_vocabulary=text.source.vocabulary,
        target_vocabulary=text.target.vocabulary,
        special_ids=special,
        files=text.source.files | text.target.files,
        search=search,
        source_lang=source_lang,
        target_lang=target_lang,
        languages=languages,
        prefix=text.prefix,
    )


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise SeqportError(f"the activation {name!r} is not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]


class TransformersOracle(Oracle):
    def __init__(
        self, repository: Repository, special: SpecialIds, source_lang: str | None
    ) -> None:
        super().__init__(special)
        self._repository, self._source_lang = repository, source_lang
        self.identity = repository.config.to_json_string()  # it has Transformers' version too

    def tokenize(self, text: str) -> list[int] | None:
        tokenizer = self._repository.tokenizer
        if "\x85" in text or any(token in text for token in self._control_tokens):
            return None  # the known differences
        if (
            self._source_lang
            and getattr(tokenizer, "src_lang", self._source_lang) != self._source_lang
        ):
            tokenizer.src_lang = self._source_lang
        return list(tokenizer(text).input_ids)

    @cached_property
    def _control_tokens(self) -> list[str]:
        added = self._repository.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special]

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
        if depth := getattr(model.config, "num_decoder_layers", None):
            model.config.num_layers = depth  # generate() would size T5's cache by the encoder
        if size := getattr(model.config, "decoder_vocab_size", None):
            model.config.vocab_size = size  # and Marian's beams by the source vocabulary
        return model.eval()

    @torch.no_grad()
    def logits(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        source, mask = as_tensors(sources)
        target = as_tensors(targets)[0]
        return self.model(source, mask.long(), decoder_input_ids=target, use_cache=False).logits

    def generate(self, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
        source, mask = as_tensors(sources)
        arguments = generation.generation_arguments(options, self.special)
        if options.opening:
            opening = torch.tensor([self.special.start, *options.opening])
            arguments["decoder_input_ids"] = opening.expand(len(sources), -1)
        rows = self.model.generate(source, attention_mask=mask.long(), **arguments)
        return [self._without_padding(row[1:], len(options.opening)) for row in rows.tolist()]

    def _without_padding(self, ids: list[int], given: int) -> list[int]:
        ends = (i + 1 for i, token in enumerate(ids) if i >= given and token in self.special.end)
        return ids[: next(ends, len(ids))]
