"""JSON and ARB catalogues: the strings are translated, and the keys and the metadata are not."""

import json
import re
from functools import partial
from typing import Any

from seqport.errors import SeqportError
from seqport.runtime.documents.files import json_strings
from seqport.runtime.documents.files.json_strings import Pairs, String
from seqport.runtime.documents.files.messages import message
from seqport.runtime.documents.files.skeleton import Skeleton

_LOCALE = ("@@locale",)
_METADATA = "@", "$schema", "_comment", "//"  # how such keys begin
# A program reads these: `true`, or a pattern for a date such as `MM/DD/YYYY` or `h:mm a`.
_SETTING = re.compile(
    r"true|false|null|(?=.*(?:YY|yy|MM|DD|dd|mm))(?:\b(?:[YyMDdEHhms]++|[Aa])\b|\W)++"
)
# Where every entry is an object with one of these, its other keys are notes for translators.
_MESSAGE_KEYS = {
    "message": {"message", "description", "placeholders"},  # a browser extension's
    "defaultMessage": {"defaultMessage", "description", "id"},  # FormatJS's
}


def read(source: str, skeleton: Skeleton) -> str:
    try:
        root, strings = json_strings.parse(source)
    except json.JSONDecodeError as error:
        advice = "; for JSON Lines, give --input-format jsonl" if error.msg == "Extra data" else ""
        place = f"line {error.lineno}, character {error.colno}"
        raise SeqportError(f"not JSON ({error.msg}, at {place}){advice}") from None
    message_key, parts, at = _message_key(root), [], 0
    for string in strings:
        literal = source[string.start : string.end]
        if string.path == _LOCALE and skeleton.target_tag:
            literal = json.dumps(skeleton.target_tag.replace("-", "_"))
        elif _is_message(string, message_key):
            template = message(string.text, f"key {string.name!r:.200}", skeleton)
            if template != string.text:
                literal = skeleton.then(template, partial(_spelled, string.text, literal))
        parts += [source[at : string.start], literal]
        at = string.end
    return "".join([*parts, source[at:]])


def _is_message(string: String, message_key: str | None) -> bool:
    if _SETTING.fullmatch(string.text):
        return False
    if message_key:
        return string.path[1:] == (message_key,)
    return not any(str(key).startswith(_METADATA) for key in string.path)


def _message_key(root: Any) -> str | None:
    if not isinstance(root, list):
        return None
    entries = [item for _, item in root] if isinstance(root, Pairs) else root
    keys = [{key for key, _ in each} if isinstance(each, Pairs) else set() for each in entries]
    for name, allowed in _MESSAGE_KEYS.items():
        if all(name in each and each <= allowed for each in keys):
            return name
    return None


def _spelled(source: str, literal: str, translation: str) -> str:
    return literal if translation == source else json_strings.dumps(translation)
