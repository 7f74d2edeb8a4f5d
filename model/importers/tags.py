"""Finding a Hugging Face tokenizer's language tags, and where its model takes them."""

import re
from collections.abc import Collection
from typing import Any

from seqport.bundle.manifest import Languages
from seqport.model.importers import generation
from seqport.model.importers.pretrained import Pretrained

_CODE = re.compile(r"__(\w+)__|([a-z]{2,3}[_-][A-Z][\w-]*)")  # __de__, de_DE, gsw_Latn_BE
_MADLAD_TAG = re.compile(r"<2([a-z][\w-]*)>")  # one in capitals, such as <2RU>, is a region's
_STARTING_WITH_THE_TAG = "MBartTokenizer", "PLBartTokenizer"  # mBART-50 forces it instead


def read_tags(
    pretrained: Pretrained, has_opening: bool, has_closing_tag: bool, named: Collection[str | None]
) -> Languages | None:
    """The two flags say what the tokenizer puts around a text. The user gave the `named` codes."""
    tokenizer = pretrained.tokenizer
    if not hasattr(tokenizer, "src_lang"):
        return _tags_in_the_text(tokenizer)
    if not (tags := _tags_by_code(tokenizer, named)):
        return None
    start = generation.read_settings(pretrained).get("decoder_start_token_id")
    if not (has_opening or has_closing_tag or any(named) or start in (None, *tags.values())):
        return None  # as in a PLBart that was tuned without its tags
    starts = type(tokenizer).__name__.startswith(_STARTING_WITH_THE_TAG)
    return Languages(tags, "first" if has_opening else "last", "start" if starts else "forced")


def _tags_by_code(tokenizer: Any, named: Collection[str | None]) -> dict[str, int]:
    """An added token is a tag if it looks like a code, or if the user names it as a language."""
    tags = {code.strip("_"): i for code, i in getattr(tokenizer, "lang_code_to_id", {}).items()}
    for i, token in tokenizer.added_tokens_decoder.items():
        if found := _CODE.fullmatch(token.content):
            tags[found[1] or found[2]] = i
        elif token.content in named or (
            token.special and re.fullmatch(r"[a-z]{2,3}(_\w+)?", token.content)
        ):
            tags[token.content] = i
    return tags


def _tags_in_the_text(tokenizer: Any) -> Languages | None:
    pieces = tokenizer.get_vocab().items()
    tags = {found[1]: i for piece, i in pieces if (found := _MADLAD_TAG.fullmatch(piece))}
    if not tags:
        return None
    before = tokenizer(f"<2{min(tags)}>", add_special_tokens=False).input_ids[:-1]
    return Languages(dict(sorted(tags.items())), "none", "source", ("<2", ">"), tuple(before))
