"""What every importer gives back: one neutral description of a model and its text handling."""

from collections.abc import Callable
from dataclasses import dataclass, field

from seqport.bundle.manifest import Languages, SpecialIds, Vocabulary
from seqport.model.oracle import Oracle
from seqport.model.transformer import Transformer
from seqport.options import SearchOptions


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    family: str
    model: Transformer
    oracle: Oracle
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    special_ids: SpecialIds
    files: dict[str, bytes] = field(default_factory=dict)  # the vocabularies', by name
    search: SearchOptions = field(default_factory=SearchOptions)
    source_lang: str | None = None
    target_lang: str | None = None
    languages: Languages | None = None
    source_langs: tuple[str, ...] = ()  # if it reads several, and takes no tag for them
    # Gives the same model with the tags of another source and target, if it has `languages`.
    between: Callable[[str | None, str | None], "Checkpoint"] | None = None
    is_discovered: bool = False  # export then also compares its search with the library's
    prefix: str = ""
    sha256: str | None = None  # of the files that its weights and vocabularies came from
    revision: str | None = None
