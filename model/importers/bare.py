"""Weights that come without a config: their vocabularies and special ids are the user's to give."""

import dataclasses
import logging

from seqport.arrays import Ids
from seqport.bundle.manifest import SpecialIds
from seqport.errors import SeqportError
from seqport.model.checkpoint import Checkpoint
from seqport.model.oracle import Forward, ForwardOracle
from seqport.model.transformer import PAD_ID, Transformer
from seqport.model.vocabularies import TokenList, VocabularyFile, read_vocabulary
from seqport.options import ImportOptions, Markers

log = logging.getLogger(__name__)

_ASSUMED = {"start": 1, "end": 2}


def describe(
    family: str,
    model: Transformer,
    forward: Forward,
    options: ImportOptions,
    source_tokens: TokenList | None = None,
    target_tokens: TokenList | None = None,
) -> Checkpoint:
    """A vocabulary that the options name replaces the model's own tokens."""
    source_vocab = options.source_vocab or source_tokens
    target_vocab = options.target_vocab or target_tokens
    if options.prefix and source_vocab is None:
        raise SeqportError("--prefix is text, so it needs --source-vocab")
    flags = options.start_id, options.end_id, options.pad_id, options.unknown_id
    roles = zip(("start", "end", "pad", "unknown"), flags, strict=True)
    given = {role: i for role, i in roles if i is not None}
    source = _side("source", source_vocab, model.config.source_vocab, given)
    target = _side("target", target_vocab, model.config.target_vocab, given)
    before, after = _markers(source, options.source_markers)
    # SentencePiece has no padding by default, and its id 0 is the unknown token.
    is_unpadded = family == "custom" and source.roles.get("unknown") == PAD_ID
    special = SpecialIds(
        start=_role(target, "start", "target"),
        end=(_role(target, "end", "target"),),
        pad=source.roles.get("pad", None if is_unpadded else PAD_ID),
        before_source=tuple(before),
        after_source=tuple(after),
    )
    oracle = ForwardOracle(forward, special)
    if source.encode and target.decode:
        oracle.text = _VocabularyText(source, target, special, options.prefix or "")
    return Checkpoint(
        family=family,
        model=model,
        oracle=oracle,
        source_vocabulary=source.entry("source", source.size),
        target_vocabulary=target.entry("target", target.size),
        special_ids=special,
        files=source.files("source") | target.files("target"),
        source_lang=options.source_lang,
        target_lang=options.target_lang,
        prefix=options.prefix or "",
    )


@dataclasses.dataclass(frozen=True)
class _VocabularyText:
    source: VocabularyFile
    target: VocabularyFile
    special: SpecialIds
    prefix: str

    def tokenize(self, text: str) -> list[int]:
        assert self.source.encode is not None
        body = self.source.encode(self.prefix + text)
        return [*self.special.before_source, *body, *self.special.after_source]

    def detokenize(self, ids: Ids) -> str:
        assert self.target.decode is not None
        return self.target.decode([i for i in ids if i not in self.target.roles.values()])

    @property
    def control_tokens(self) -> list[str]:
        reserved = {*self.source.roles.values(), *self.special.before_source}
        reserved.update(self.special.after_source)
        return [token.text for token in self.source.added_tokens if token.id in reserved]


def _side(
    side: str, vocab: str | TokenList | None, size: int, given: dict[str, int]
) -> VocabularyFile:
    found = read_vocabulary(vocab) if vocab else VocabularyFile("ids", "", b"", size, {})
    if found.size != size:
        name = "the TokenList" if isinstance(vocab, TokenList) else vocab
        raise SeqportError(
            f"{name} has {found.size} entries, but the model's {side} vocabulary has {size}"
        )
    for role, token in given.items():
        if not 0 <= token < size and (side == "target" or role == "pad"):
            raise SeqportError(f"--{role}-id {token} is outside the {side} vocabulary of {size}")
    # The flags speak of the target; a source vocabulary that names its own markers keeps them.
    own = {r: i for r, i in found.roles.items() if side == "source" and r in ("start", "end")}
    return dataclasses.replace(found, roles=found.roles | given | own)


def _role(vocabulary: VocabularyFile, role: str, side: str) -> int:
    if role in vocabulary.roles:
        return vocabulary.roles[role]
    if vocabulary.kind != "ids":
        raise SeqportError(f"the {side} vocabulary names no {role} token; give --{role}-id")
    log.warning("taking %d as the %s id; set it with --%s-id", _ASSUMED[role], role, role)
    return _ASSUMED[role]


def _markers(source: VocabularyFile, asked: Markers | None) -> tuple[list[int], list[int]]:
    if asked is None and source.markers is not None:
        return source.markers
    asked = asked or ("none" if source.kind == "ids" else "end")
    before = [_role(source, "start", "source")] if asked == "both" else []
    return before, [] if asked == "none" else [_role(source, "end", "source")]
