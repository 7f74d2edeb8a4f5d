"""The input formats, and which of them a file's name asks for."""

from pathlib import PurePath

from seqport.errors import SeqportError, TooLarge

MAX_FILE_BYTES = 64 * 2**20  # of a file that is read whole

# These are read a line at a time, so they have no limit on their size.
STREAMED = "lines", "jsonl"
# Each of these is read whole, by the module of this package that it names.
READERS = {
    "text": "text",
    "html": "html",
    "xml": "xml",
    "markdown": "markdown",
    "srt": "subtitles:read_srt",
    "vtt": "subtitles:read_vtt",
    "po": "gettext",
    "json": "catalogue",
    "xliff": "xliff",
    "android": "android",
}
INPUT_FORMATS = *STREAMED, *READERS
EXTENSIONS = {
    **dict.fromkeys((".jsonl", ".ndjson"), "jsonl"),
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".po", ".pot"), "po"),
    **dict.fromkeys((".json", ".arb"), "json"),
    **dict.fromkeys((".xlf", ".xliff"), "xliff"),
    **{".text": "text", ".xml": "xml", ".srt": "srt", ".vtt": "vtt"},
}
# Line by line, these would come out broken.
_UNREAD = {
    *(".doc", ".docx", ".odt", ".rtf", ".pdf", ".epub", ".pages", ".idml"),
    *(".csv", ".tsv", ".xls", ".xlsx", ".ods", ".parquet", ".ppt", ".pptx", ".odp"),
    *(".yaml", ".yml", ".toml", ".ini", ".properties", ".json5", ".jsonc", ".ftl"),
    *(".strings", ".stringsdict", ".xcstrings", ".plist", ".resx", ".resw", ".mo"),
    *(".tmx", ".tbx", ".sdlxliff", ".mqxliff", ".ass", ".ssa", ".sbv", ".sub", ".ttml"),
    *(".tex", ".rst", ".adoc", ".mdx", ".ipynb", ".svg", ".php", ".vue", ".jsx", ".tsx", ".js"),
    *(".ts", ".jinja", ".j2", ".twig", ".erb"),
    *(".zip", ".gz", ".bz2", ".xz", ".zst"),
}


def choose_format(
    name: PurePath | None, input_format: str | None, markup: str | None = None
) -> str:
    """`name` is None for a stream. A name that says nothing, such as `test.en`, means lines."""
    if input_format is not None:
        if input_format not in INPUT_FORMATS:
            known = ", ".join(INPUT_FORMATS)
            raise SeqportError(f"the input format is one of {known}, not {input_format!r:.40}")
        if markup and input_format not in (markup, *STREAMED):
            raise SeqportError(f"--markup {markup} cannot be used with {input_format} input")
        return input_format
    extension = name.suffix.lower() if name else ""
    if extension in _UNREAD and not markup:
        raise SeqportError(
            f"{name}: seqport does not read {extension} files; "
            "to translate each line as it is, give --input-format lines"
        )
    by_name = EXTENSIONS.get(extension, "lines")
    if markup and by_name in ("lines", "html", "xml", "xliff"):
        return markup
    return choose_format(name, by_name, markup)


def require_small(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise TooLarge(f"{name}: it is over {MAX_FILE_BYTES // 2**20} MiB, the limit of a file")
