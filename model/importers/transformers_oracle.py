"""Transformers' own model, search and tokenizer as the oracle, with any adapter unmerged."""

from collections.abc import Sequence
from functools import cached_property
from importlib import metadata
from typing import Any

import torch
from torch import Tensor

from seqport.arrays import Ids
from seqport.bundle.manifest import SpecialIds
from seqport.model.importers import generation
from seqport.model.importers.pretrained import Pretrained
from seqport.model.importers.tokenization import TextSide
from seqport.model.onednn import linear_on_onednn
from seqport.model.oracle import Oracle, Watch, as_tensors
from seqport.options import SearchOptions


class TransformersText:
    def __init__(
        self, tokenizer: Any, side: TextSide, source_lang: str | None, target_lang: str | None
    ) -> None:
        self._tokenizer, self._side, self._target_lang = tokenizer, side, target_lang
        self._source_lang, vocabulary = source_lang, side.source.vocabulary
        reserved = [i for i in (*vocabulary.control_ids, vocabulary.unknown_id) if i is not None]
        self.control_tokens = list(filter(None, tokenizer.convert_ids_to_tokens(reserved)))

    def tokenize(self, text: str) -> list[int]:
        tokenizer, code, (tag, text) = self._tokenizer, self._source_lang, self._split_tag(text)
        if code and self._side.languages and getattr(tokenizer, "src_lang", code) != code:
            if hasattr(tokenizer, "lang_code_to_token"):  # M2M100 lists only its first languages
                tokenizer.lang_code_to_token.setdefault(code, f"__{code}__")
                tokenizer.lang_token_to_id.setdefault(
                    f"__{code}__", tokenizer.get_vocab()[f"__{code}__"]
                )
            tokenizer.src_lang = code
        return list(tokenizer(f"{tag} " * bool(tag) + self._side.prefix + text).input_ids)

    def detokenize(self, ids: Ids) -> str:
        """A language tag is never text, though the library may not hold it to be special."""
        tags = set(self._side.languages.ids.values() if self._side.languages else ())
        known = [i for i in ids if i not in tags and i < self._known_ids]
        return str(self._tokenizer.decode(known, skip_special_tokens=True))

    @cached_property
    def _known_ids(self) -> int:
        """A model may have more rows than its tokenizer has tokens."""
        tokenizer = self._tokenizer
        if hasattr(tokenizer, "tgt_vocab_size"):
            return int(tokenizer.tgt_vocab_size)
        ids = getattr(tokenizer, "target_encoder", None) or tokenizer.get_vocab()
        return int(1 + max([*ids.values(), *tokenizer.added_tokens_decoder]))

    def _split_tag(self, text: str) -> tuple[str, str]:
        languages = self._side.languages
        if not languages or languages.target_tag != "source":
            return "", text
        opening, closing = languages.tag_marks
        tag, found, rest = text.partition(closing)
        if found and tag.startswith(opening):
            return tag + closing, rest.lstrip()
        return f"{opening}{self._target_lang}{closing}" if self._target_lang else "", text


def uncached_logits(model: Any, source: Tensor, target: Tensor, source_mask: Tensor) -> Tensor:
    """As in `generate()`, no id of the target is taken for padding."""
    logits: Tensor = model(
        input_ids=source,
        attention_mask=source_mask.long(),
        decoder_input_ids=target,
        decoder_attention_mask=torch.ones_like(target),
        use_cache=False,
    ).logits
    return logits


class TransformersOracle(Oracle):
    def __init__(
        self, pretrained: Pretrained, special: SpecialIds, text: TransformersText | None
    ) -> None:
        super().__init__(special)
        self._pretrained, self.text = pretrained, text
        libraries = ["transformers", "peft"] if pretrained.adapter else ["transformers"]
        versions = [metadata.version(name) for name in libraries]
        self.identity = repr([pretrained.sha256, pretrained.config.to_json_string(), versions])

    @cached_property
    def model(self) -> Any:
        model = self._pretrained.load_model()
        model = model.get_base_model() if self._pretrained.adapter else model  # still adapted
        if depth := getattr(model.config, "num_decoder_layers", None):
            model.config.num_layers = depth  # generate() would size T5's cache by the encoder
        if size := getattr(model.config, "decoder_vocab_size", None):
            model.config.vocab_size = size  # and Marian's beams by the source vocabulary
        return model

    def unload(self) -> None:
        vars(self).pop("model", None)

    @torch.no_grad()
    def logits(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> Tensor:
        source, mask = as_tensors(sources)
        model = self.model
        with linear_on_onednn():
            return uncached_logits(model, source, as_tensors(targets)[0], mask)

    def generate(self, sources: Sequence[Ids], options: SearchOptions) -> list[list[int]]:
        if options.encoder_no_repeat_ngram_size:  # generate() would count padding as source
            return [self._generate([source], options)[0] for source in sources]
        return self._generate(sources, options)

    def generate_watched(
        self, sources: Sequence[Ids], options: SearchOptions, watch: Watch
    ) -> list[list[int]]:
        latest: list[Tensor] = []

        def keep_logits(module: Any, inputs: Any, output: Any) -> None:
            latest.append(output.logits[:, -1])

        def should_stop(ids: Tensor, scores: Any) -> Tensor:
            return torch.full((len(ids),), watch(latest.pop(), ids[:, -1]))

        with self.model.register_forward_hook(keep_logits):
            return self._generate(sources, options, stopping_criteria=[should_stop])

    def _generate(
        self, sources: Sequence[Ids], options: SearchOptions, **more: Any
    ) -> list[list[int]]:
        model, (source, mask) = self.model, as_tensors(sources)
        arguments = generation.generation_arguments(options, self.special)
        if options.opening:
            opening = torch.tensor([self.special.start, *options.opening])
            arguments["decoder_input_ids"] = opening.expand(len(sources), -1)
        with linear_on_onednn():
            rows = model.generate(source, attention_mask=mask.long(), **arguments, **more)
        return [self._without_padding(row[1:], len(options.opening)) for row in rows.tolist()]

    def _without_padding(self, ids: list[int], given: int) -> list[int]:
        ends = (i + 1 for i, token in enumerate(ids) if i >= given and token in self.special.end)
        return ids[: next(ends, len(ids))]
