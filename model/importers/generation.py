"""Transformers' generation settings as our search options, and back."""

from typing import Any, NamedTuple

from seqport.bundle.manifest import SpecialIds
from seqport.errors import SeqportError
from seqport.model.importers.pretrained import Pretrained
from seqport.options import SearchOptions

_OURS = {
    "num_beams": "beams",
    "max_new_tokens": "max_new_tokens",
    "min_new_tokens": "min_new_tokens",
    "length_penalty": "length_penalty",
    "early_stopping": "early_stopping",
    "repetition_penalty": "repetition_penalty",
    "no_repeat_ngram_size": "no_repeat_ngram_size",
    "encoder_no_repeat_ngram_size": "encoder_no_repeat_ngram_size",
    "forced_bos_token_id": "forced_first_id",
    "forced_eos_token_id": "forced_last_id",
    "suppress_tokens": "suppressed_ids",
    "begin_suppress_tokens": "suppressed_first_ids",
    "bad_words_ids": "bad_words",
    "renormalize_logits": "renormalize",
    "num_return_sequences": "n_best",
    "do_sample": "sample",
    "temperature": "temperature",
    "top_k": "top_k",
    "top_p": "top_p",
}
_WITH_START_TOKEN = {"max_length": "max_new_tokens", "min_length": "min_new_tokens"}
_SPECIAL_IDS = "decoder_start_token_id", "bos_token_id", "eos_token_id", "pad_token_id"
# These change how generate() works or what it returns, and never its tokens.
_HARMLESS = (
    *("_", "transformers_version", "use_cache", "cache_", "output_", "return_", "compile_"),
    *("disable_compile", "low_memory", "remove_invalid_values", "assistant_", "num_assistant_"),
    "target_lookbehind",
)
# We lack these, which is no matter at the value that turns them off.
_OFF = {
    "num_beam_groups": 1,
    "encoder_repetition_penalty": 1,
    "typical_p": 1,
    "guidance_scale": 1,
}


class Defaults(NamedTuple):
    start: int
    end: tuple[int, ...]
    search: SearchOptions


def read_defaults(pretrained: Pretrained) -> Defaults:
    settings = read_settings(pretrained)
    start, end = start_and_end(settings, pretrained)
    return Defaults(start, end, _search_options(settings, end, pretrained))


def read_settings(pretrained: Pretrained) -> dict[str, Any]:
    """`generation_config.json` or, in older checkpoints, the same keys in `config.json`."""
    from transformers import GenerationConfig

    configs = getattr(pretrained.config, "decoder", None), pretrained.config  # the latter wins
    own = ((name, getattr(config, name, None)) for config in configs for name in _SPECIAL_IDS)
    settings = {name: value for name, value in own if value is not None}
    stated = pretrained.read_json("generation_config.json")
    if not stated:
        known = {*vars(GenerationConfig()), *_OFF}
        stated = {k: v for k, v in pretrained.read_json("config.json").items() if k in known}
    return settings | {name: value for name, value in stated.items() if value is not None}


def start_and_end(settings: dict[str, Any], origin: object) -> tuple[int, tuple[int, ...]]:
    start = settings.get("decoder_start_token_id", settings.get("bos_token_id"))
    end = settings.get("eos_token_id")
    if start is None or end is None:
        lacking = "decoder_start_token_id" if start is None else "eos_token_id"
        raise SeqportError(f"{origin}: its config lacks {lacking}; add it to config.json")
    return start, tuple(end) if isinstance(end, list) else (end,)


def _search_options(
    settings: dict[str, Any], end: tuple[int, ...], origin: object
) -> SearchOptions:
    unsupported = [
        name
        for name, value in settings.items()
        if name not in (*_OURS, *_WITH_START_TOKEN, *_SPECIAL_IDS)
        and not name.startswith(_HARMLESS)
        and value
        and value != _OFF.get(name)
    ]
    if unsupported:
        raise SeqportError(f"{origin}: unsupported generation settings: {', '.join(unsupported)}")
    ours: dict[str, Any] = {
        _WITH_START_TOKEN[k]: max(v - 1, 0) for k, v in settings.items() if k in _WITH_START_TOKEN
    }
    ours |= {_OURS[name]: value for name, value in settings.items() if name in _OURS}
    # generate() will not ban an end token that is listed alone.
    ours["bad_words"] = [w for w in ours.get("bad_words", ()) if len(w) > 1 or w[0] not in end]
    try:
        return SearchOptions(**ours)
    except SeqportError as error:
        raise SeqportError(f"{origin}: in its generation settings, {error}") from error


def generation_arguments(options: SearchOptions, special: SpecialIds) -> dict[str, Any]:
    neutral = SearchOptions()
    changed = [n for n, ours in _OURS.items() if getattr(options, ours) != getattr(neutral, ours)]
    idle = ["num_return_sequences", *["length_penalty", "early_stopping"] * (options.beams == 1)]
    idle += [] if options.sample else ["temperature", "top_k", "top_p"]
    changed = [name for name in changed if name not in idle]
    return {
        **{name: _as_lists(getattr(options, _OURS[name])) for name in changed},
        "max_new_tokens": options.max_new_tokens,
        "decoder_start_token_id": special.start,
        "eos_token_id": list(special.end),
        "pad_token_id": special.end[0],
    }


def _as_lists(value: object) -> object:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value
