"""The options that a manifest stores: their defaults, and which of them a driver must implement.

The defaults belong to the format. They must not follow a later change to `SearchOptions`, since
stored manifests leave them out.
"""

import dataclasses
from typing import Any

from seqport.options import ImportOptions, SearchOptions

SEARCH_DEFAULTS: dict[str, Any] = {
    "beams": 1,
    "max_new_tokens": 256,
    "min_new_tokens": 0,
    "length_penalty": 1.0,
    "early_stopping": False,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
    "encoder_no_repeat_ngram_size": 0,
    "forced_first_id": None,
    "forced_last_id": None,
    "suppressed_ids": (),
    "suppressed_first_ids": (),
    "bad_words": (),
    "renormalize": False,
    "n_best": 1,
    "target_prefix": (),
    "sample": False,
    "temperature": 1.0,
    "top_k": 50,
    "top_p": 1.0,
    "seed": None,
    "source_lang": None,
    "target_lang": None,
}
HINT_DEFAULTS = dict.fromkeys(field.name for field in dataclasses.fields(ImportOptions))
# The names in a manifest's `requires` that this release can honour.
IMPLEMENTED = frozenset(SEARCH_DEFAULTS)
_ONLY_FOR_SAMPLING = "temperature", "top_k", "top_p", "seed"


def without_defaults(options: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    values = dataclasses.asdict(options)
    return {name: value for name, value in values.items() if value != defaults[name]}


def required_by(search: SearchOptions) -> list[str]:
    """Name the options that would give other results if a driver ignored them."""
    changed = without_defaults(search, SEARCH_DEFAULTS)
    return [name for name in changed if search.sample or name not in _ONLY_FOR_SAMPLING]
