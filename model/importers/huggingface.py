"""What the Hugging Face families share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from seqport.bundle.manifest import SpecialIds
from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.config import Activation, Config
from seqport.model.importers import generation
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import TextSide
from seqport.model.importers.transformers_oracle import TransformersOracle, TransformersText
from seqport.model.transformer import Transformer
from seqport.model.weights import Weights, build_model, check_weights
from seqport.options import ImportOptions
from seqport.text.codec import own_code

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
    text: Callable[[Pretrained, Config, ImportOptions], TextSide]


def load(pretrained: Pretrained, family: Family, options: ImportOptions) -> Checkpoint:
    options.refuse_misplaced(pretrained, has_config=True)
    config, defaults = family.config(pretrained.config), generation.read_defaults(pretrained)
    text = family.text(pretrained, config, options)
    return describe(pretrained, _load_model(pretrained, family, config), text, defaults, options)


def describe(
    pretrained: Pretrained,
    model: Transformer,
    text: TextSide,
    defaults: generation.Defaults,
    options: ImportOptions,
) -> Checkpoint:
    untagged = SpecialIds(defaults.start, defaults.end, None, text.before_source, text.after_source)
    languages, source_lang, target_lang = text.languages, text.source_lang, text.target_lang
    if languages:
        codes = {i: code for code, i in languages.ids.items()}
        in_config = codes.get(defaults.search.forced_first_id or defaults.start)
        target_lang = own_code(options.target_lang or in_config or target_lang, languages)
        if languages.source_tag != "none":
            source_lang = own_code(source_lang, languages)

    def between(source_lang: str | None, target_lang: str | None) -> Checkpoint:
        special, search = untagged, defaults.search
        if languages:
            special, search = special.tagged(search, languages, source_lang, target_lang)
        library_text = None
        if text.target.vocabulary.kind != "ids":
            library_text = TransformersText(pretrained.tokenizer, text, source_lang, target_lang)
        return Checkpoint(
            family=pretrained.model_type,
            model=model,
            oracle=TransformersOracle(pretrained, special, library_text),
            source_vocabulary=text.source.vocabulary,
            target_vocabulary=text.target.vocabulary,
            special_ids=special,
            files=text.source.files | text.target.files,
            search=search,
            source_lang=source_lang,
            target_lang=target_lang,
            languages=languages,
            source_langs=text.source_langs,
            between=between,
            prefix=text.prefix,
            sha256=pretrained.sha256,
            revision=pretrained.named.commit or pretrained.base.commit,
        )

    return between(source_lang, target_lang)


def _load_model(pretrained: Pretrained, family: Family, config: Config) -> Transformer:
    weights = family.weights(pretrained.read_weights(), config)
    check_weights(config, weights, pretrained)
    if pretrained.maps_weights:
        # The check made every page resident. A new map takes no memory while the oracle works.
        del weights
        weights = family.weights(pretrained.read_weights(), config)
    return build_model(config, weights)


def activation(name: str) -> Activation:
    if name not in _ACTIVATIONS:
        raise SeqportError(f"the activation {name!r} is not one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]
