"""`manifest.json`: everything about a bundle that its graphs do not say. See docs/bundle.md."""

import dataclasses
import difflib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict

from seqport.bundle import records, schema
from seqport.bundle.files import sha256
from seqport.bundle.lookalikes import hub_advice, refuse_lfs_pointer, refuse_lookalike
from seqport.bundle.notes import require_text
from seqport.errors import Damaged, SeqportError, reading
from seqport.options import ImportOptions, SearchOptions

FORMAT_VERSION = 4
OPERATORS_VERSION = 2
MANIFEST = "manifest.json"
ENCODER = "encoder.onnx"
DECODER = "decoder.onnx"
ALIGNER = "aligner.onnx"
GENERATE = "generate.onnx"
GENERATE_BY_ROW = "generate_by_row.onnx"
REARRANGE = "rearrange.onnx"
SATURATION = "saturation.onnx"  # in formats 1 and 2, whose weights could saturate a sum
WEIGHTS = "weights.bin"
SELFTEST = "selftest.json"

Precision = Literal["fp32", "int8", "fp16"]
VocabularyKind = Literal["sentencepiece", "tokenizers", "moses", "bytes", "words", "ids"]
Int8Form = Literal["quick", "careful", "low-latency"]
_ASSUMED_HINTS = {"norm_first": False, "activation": "relu"}


@dataclass(frozen=True)
class Origin:
    location: str  # an absolute path, or a Hugging Face id
    family: str
    parameters: int
    # As given to export, so that eval can load the checkpoint in the same way.
    hints: ImportOptions = field(default_factory=ImportOptions)
    sha256: str | None = None  # of the files of its weights, adapter and tokenizer
    revision: str | None = None  # the hub's commit


@dataclass(frozen=True)
class AddedToken:
    """A token that is found in text before the rest is tokenized."""

    id: int
    text: str
    special: bool = False  # left out of the output, unless special tokens are kept
    lstrip: bool = False  # it takes in the white space before it
    rstrip: bool = False

    @property
    def is_markup(self) -> bool:
        """Whether it instructs the model, as `<formal>` does, or is just one more word."""
        return self.special or self.text[0] + self.text[-1] in ("<>", "[]")


@dataclass(frozen=True)
class Vocabulary:
    kind: VocabularyKind
    size: int  # the model's; its tokenizer may know fewer ids
    file: str | None = None
    unknown_id: int | None = None
    control_ids: tuple[int, ...] = ()  # never read from text, never written to it
    pieces: str | None = None  # a JSON list of each id's piece, where SentencePiece's ids differ
    added_tokens: tuple[AddedToken, ...] = ()
    space_id: int | None = None  # what white space before an added token becomes, if anything
    clean_up_spaces: bool = False  # drop the space before punctuation, as the tokenizer is set to

    def __post_init__(self) -> None:
        if not all(token.text and 0 <= token.id < self.size for token in self.added_tokens):
            raise SeqportError("an added token is empty, or outside the vocabulary")


class LanguageIds(TypedDict, total=False):
    """What choosing a language puts in place of the manifest's own ids."""

    before_source: tuple[int, ...]
    after_source: tuple[int, ...]
    start: int
    forced_first_id: int


@dataclass(frozen=True)
class LanguageTable:
    """Every language that a call may name, by the model's own code. A fixed one sets no ids."""

    source: dict[str, LanguageIds]
    target: dict[str, LanguageIds]
    tag_marks: tuple[str, str] | None = None  # if a text may begin with its target's tag


@dataclass(frozen=True)
class Languages:
    """A multilingual model's language tags, and where they go."""

    ids: dict[str, int]  # by code
    source_tag: Literal["first", "last", "none"]  # its place in the source
    target_tag: Literal["forced", "start", "source"]  # the first output, the start id, or an input
    tag_marks: tuple[str, str] = (">>", "<<")  # around the code of a tag that begins a text
    before_tag: tuple[int, ...] = ()  # what the tokenizer puts before a tag in the source

    def source_opening(self, code: str) -> tuple[int, ...]:
        return *self.before_tag, self.id_of(code)

    def as_source(self, code: str, special: "SpecialIds") -> LanguageIds:
        if self.source_tag == "first":
            return {"before_source": (self.id_of(code),)}
        if self.source_tag == "last":
            return {"after_source": (*special.after_source[:1], self.id_of(code))}
        return {}

    def as_target(self, code: str) -> LanguageIds:
        if self.target_tag == "forced":
            return {"forced_first_id": self.id_of(code)}
        if self.target_tag == "start":
            return {"start": self.id_of(code)}
        return {"before_source": self.source_opening(code)}

    def id_of(self, code: str) -> int:
        if code not in self.ids:
            raise unknown_language(code, self.ids)
        return self.ids[code]


def unknown_language(code: str, known: Collection[str]) -> SeqportError:
    language = code.lower().replace("_", "-").partition("-")[0]  # perhaps in another script
    alike = [each for each in known if each.lower().startswith(language)]
    alike = alike or difflib.get_close_matches(code, known) or list(known)
    return SeqportError(
        f"unknown language {code!r:.40}; this model's {len(known)} include {', '.join(alike[:6])}"
    )


@dataclass(frozen=True)
class SpecialIds:
    start: int
    end: tuple[int, ...]
    pad: int | None = None  # masked wherever it stands in a source
    before_source: tuple[int, ...] = ()
    after_source: tuple[int, ...] = ()

    def tagged(
        self, options: SearchOptions, languages: Languages, source: str | None, target: str | None
    ) -> tuple["SpecialIds", SearchOptions]:
        """Return these ids and `options`, with the two languages' tags put in place."""
        changes: dict[str, Any] = {}
        if source:
            changes |= languages.as_source(source, self)
        if target:
            changes |= languages.as_target(target)
        if "forced_first_id" in changes:
            options = options.replace(forced_first_id=changes.pop("forced_first_id"))
        return dataclasses.replace(self, **changes), options


@dataclass(frozen=True)
class Limits:
    source_tokens: int
    new_tokens: int


@dataclass(frozen=True)
class Widths:
    """With the limits, these bound a batch's tensors. The defaults cover any older bundle."""

    heads: int = 64
    activations: int = 32768  # the most values that a layer gives for one token


@dataclass(frozen=True)
class Platform:
    """What a bundle ran on, in as much detail as can change its arithmetic."""

    device: Literal["cpu", "cuda"]
    hardware: str  # a processor's vector instruction sets, or a GPU's name; empty if unknown
    kernels: str | None  # their instruction set and build, if they were used
    onnxruntime: str


@dataclass(frozen=True)
class MeasuredParity:
    """The errors in log-probability that export found on its probes."""

    max_error: float
    mean_error: float


@dataclass(frozen=True)
class Usual:
    """How a model translates ordinary sentences, which the checks hold its outputs to."""

    score: float  # the mean log-probability of a token
    length_ratio: float  # of an output to its source
    length_spread: float = 1.0  # multiplies the room that the checks leave around that

    def __post_init__(self) -> None:
        if not (self.score <= 0 < self.length_ratio and self.length_spread > 0):
            raise SeqportError("what is usual needs a score of at most 0, and lengths above 0")


@dataclass(frozen=True)
class FileRecord:
    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "FileRecord":
        return cls(path.stat().st_size, sha256(path))


@dataclass(frozen=True, kw_only=True)
class Manifest:
    model: Origin
    format_version: int = FORMAT_VERSION
    notes: dict[str, str] = field(default_factory=dict)  # the user's own text
    precision: Precision
    int8_form: Int8Form | None = None  # only in formats 2 and 3
    operators: int | None = None  # the version of the kernels that may run its functions
    source_lang: str | None = None
    target_lang: str | None = None
    languages: Languages | None = None  # the ones that a request may choose
    source_langs: tuple[str, ...] = ()  # if it reads several, and takes no tag for them
    prose: bool = True  # false if its languages are programming languages
    # The model's own codes for each usual one, for drivers that have no data on languages.
    language_aliases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    prefix: str = ""
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    special_ids: SpecialIds
    limits: Limits
    widths: Widths = Widths()
    search: SearchOptions
    usual: Usual | None = None  # between the default languages, if export could measure it
    files: dict[str, FileRecord] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    verified_on: tuple[str, ...] = ()
    platforms: tuple[Platform, ...] = ()  # anywhere else, opening runs a self-test
    parity: dict[str, MeasuredParity] = field(default_factory=dict)  # by kind of device

    def __post_init__(self) -> None:
        for name in self.files:
            if not re.fullmatch(r"\w[\w.-]*", name):
                raise SeqportError(f"{name!r} is not the name of a file inside the bundle")
        require_text(self.notes)
        special = self.special_ids
        if not special.end:
            raise SeqportError("there is no end id")
        _require_within([special.start, *special.end], self.target_vocabulary, "target")
        _require_within(
            [*special.before_source, *special.after_source], self.source_vocabulary, "source"
        )
        self.check_options(self.search)

    @property
    def translates(self) -> bool:
        """Whether it takes text, and names two languages or lets a call choose them."""
        named = self.source_lang and self.target_lang and self.source_lang != self.target_lang
        is_chosen = self.languages or self.source_langs
        return bool(named or is_chosen) and self.prose and self.source_vocabulary.kind != "ids"

    @property
    def requires(self) -> list[str]:
        """Name what a driver must implement, or else refuse this bundle."""
        return schema.required_by(self.search)

    @property
    def language_table(self) -> LanguageTable:
        untagged = filter(None, [self.source_lang, *self.source_langs])
        source: dict[str, LanguageIds] = {code: {} for code in untagged}
        target: dict[str, LanguageIds] = {self.target_lang: {}} if self.target_lang else {}
        if not (languages := self.languages):
            return LanguageTable(source, target)
        if languages.source_tag != "none":
            source = {code: languages.as_source(code, self.special_ids) for code in languages.ids}
        target = {code: languages.as_target(code) for code in languages.ids}
        tag_marks = languages.tag_marks if languages.target_tag == "source" else None
        return LanguageTable(source, target, tag_marks)

    def was_verified_on(self, platform: Platform) -> bool:
        return bool(platform.hardware) and platform in self.platforms

    def check_options(self, options: SearchOptions) -> None:
        """Refuse options that this model cannot honour."""
        if (given := len(options.opening)) + options.max_new_tokens > self.limits.new_tokens:
            after = f" after a prefix of {given}" if given else ""
            raise SeqportError(
                f"max_new_tokens is {options.max_new_tokens}{after}, "
                f"over this bundle's limit of {self.limits.new_tokens}"
            )
        sizes = self.source_vocabulary.size, self.target_vocabulary.size
        if options.encoder_no_repeat_ngram_size and sizes[0] != sizes[1]:
            raise SeqportError("encoder_no_repeat_ngram_size needs one vocabulary on both sides")
        _require_within(options.named_ids, self.target_vocabulary, "target")

    def write(self, bundle: Path) -> None:
        fields = dataclasses.asdict(self)
        del fields["format_version"]
        fields["model"]["hints"] = schema.without_defaults(self.model.hints, schema.HINT_DEFAULTS)
        fields["search"] = schema.without_defaults(self.search, schema.SEARCH_DEFAULTS)
        fields["language_table"] = dataclasses.asdict(self.language_table)
        data = {"format_version": FORMAT_VERSION, "requires": self.requires, **fields}
        (bundle / MANIFEST).write_text(records.compact(data) + "\n", encoding="utf-8", newline="\n")

    @classmethod
    def read(cls, bundle: Path) -> "Manifest":
        return cls.parse(read_manifest_bytes(bundle), bundle)

    @classmethod
    def parse(cls, content: bytes, bundle: Path) -> "Manifest":
        """Parse a bundle's manifest, and check that each file it lists has the right size."""
        manifest = cls.from_json(content, bundle / MANIFEST)
        sides = manifest.source_vocabulary, manifest.target_vocabulary
        for name in ENCODER, DECODER, *(name for v in sides for name in (v.file, v.pieces)):
            if name is not None and name not in manifest.files:
                raise SeqportError(f"{bundle / MANIFEST}: {name!r} is not among its files")
        for name, record in manifest.files.items():
            path = bundle / name
            if not path.is_file():
                raise SeqportError(f"{path}: missing from the bundle")
            if (size := path.stat().st_size) != record.bytes:
                refuse_lfs_pointer(path)
                raise Damaged(path, f"{size:,} bytes, not {record.bytes:,}")
        return manifest

    @classmethod
    def from_json(cls, content: bytes, path: Path) -> "Manifest":
        """Parse a manifest without looking at the other files. `path` is named in errors."""
        data = records.parse(content, path, FORMAT_VERSION)
        if data["format_version"] < 4:
            return records.convert(cls, _with_defaults(data), path)
        for name in records.convert(_Requirements, data, path, ignore_unknown_keys=True).requires:
            if name not in schema.IMPLEMENTED:
                raise SeqportError(f"{path}: it requires {name!r:.60}; upgrade seqport")
        manifest = records.convert(cls, _with_defaults(data), path, ignore_unknown_keys=True)
        # Python works from `languages` and other drivers from the table, so the two must agree.
        stored = records.convert(_Resolved, data, path, ignore_unknown_keys=True)
        if stored.language_table != manifest.language_table:
            raise SeqportError(f"{path}: its language_table does not match its languages")
        return manifest

    @staticmethod
    def listed_files(folder: Path) -> set[str] | None:
        """Name a bundle's files, even if it is damaged or newer. None if it is not a bundle."""
        try:
            data = json.loads((folder / MANIFEST).read_bytes())
            is_ours = "format_version" in data and ENCODER in data["files"]
            return {MANIFEST, *data["files"]} if is_ours else None
        except (OSError, ValueError, LookupError, TypeError):
            return None


@dataclass(frozen=True)
class _Requirements:
    requires: tuple[str, ...]


@dataclass(frozen=True)
class _Resolved:
    language_table: LanguageTable


def _with_defaults(data: dict[str, Any]) -> dict[str, Any]:
    """Fill in the options that a manifest leaves out. A wrong type is left for `convert`."""
    filled = dict(data)
    if isinstance(search := data.get("search"), dict):
        filled["search"] = schema.SEARCH_DEFAULTS | search
    model = data.get("model")
    if isinstance(model, dict) and isinstance(hints := model.get("hints", {}), dict):
        if model.get("family") == "torch.nn":  # up to format 3, export assumed these
            hints = hints | {k: v for k, v in _ASSUMED_HINTS.items() if hints.get(k) is None}
        filled["model"] = model | {"hints": schema.HINT_DEFAULTS | hints}
    return filled


def read_manifest_bytes(bundle: Path) -> bytes:
    if not (bundle / MANIFEST).is_file():
        if not bundle.exists():
            raise SeqportError(f"{bundle}: not a bundle (no such folder){hub_advice(bundle)}")
        refuse_lookalike(bundle)
        cause = f"it has no {MANIFEST}" if bundle.is_dir() else "a bundle is a folder"
        raise SeqportError(f"{bundle}: not a bundle ({cause})")
    refuse_lfs_pointer(bundle / MANIFEST)
    with reading(bundle / MANIFEST, "a file"):
        return (bundle / MANIFEST).read_bytes()


def _require_within(ids: list[int], vocabulary: Vocabulary, side: str) -> None:
    for token in ids:
        if not 0 <= token < vocabulary.size:
            raise SeqportError(f"id {token} is outside the {side} vocabulary of {vocabulary.size}")
