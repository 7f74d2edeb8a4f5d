"""`seqport inspect`"""

import hashlib
import json

from seqport.bundle.location import read_manifest
from seqport.bundle.manifest import Manifest, Platform, Usual
from seqport.cli import flags
from seqport.cli.command import command, option
from seqport.cli.console import show
from seqport.text.lines import CONTROLS, printable


@command("inspect", example="seqport inspect en-de --json")
@flags.bundle
@option("--json", "as_json", is_flag=True, help="Print the manifest and its hash as JSON.")
def run(bundle: str, as_json: bool) -> None:
    """Show what a bundle holds."""
    content, manifest = read_manifest(bundle)
    sha256 = hashlib.sha256(content).hexdigest()
    if as_json:
        text = json.dumps({"sha256": sha256, **json.loads(content)}, indent=2, ensure_ascii=False)
        show("\n".join(map(_escape_controls, text.split("\n"))))
    else:
        for label, text in _rows(manifest, sha256):
            show(f"{label:<13}{printable(text)}")


def _escape_controls(line: str) -> str:
    """JSON allows some characters unescaped that a terminal obeys."""
    return CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def _rows(manifest: Manifest, sha256: str) -> list[tuple[str, str]]:
    model, limits, special = manifest.model, manifest.limits, manifest.special_ids
    source, target = manifest.source_vocabulary, manifest.target_vocabulary
    provenance = {
        "adapter": model.hints.adapter,
        "revision": model.revision,
        "made from": model.sha256,
    }
    errors = (
        f"{e.max_error:.2g} at most, {e.mean_error:.2g} on average, on {d}"
        for d, e in manifest.parity.items()
    )
    return [
        ("model", f"{model.location} ({model.family}, {model.parameters:,} parameters)"),
        *((label, text) for label, text in provenance.items() if text),
        *(("note", f"{key}: {value}") for key, value in manifest.notes.items()),
        ("precision", " ".join(filter(None, [manifest.precision, manifest.int8_form]))),
        ("languages", f"{manifest.source_lang or '?'} -> {manifest.target_lang or '?'}"),
        *([("also reads", ", ".join(manifest.source_langs))] if manifest.source_langs else []),
        *([("may choose", ", ".join(manifest.languages.ids))] if manifest.languages else []),
        ("prefix", repr(manifest.prefix)),
        ("vocabulary", f"{source.size:,} ({source.kind}) -> {target.size:,} ({target.kind})"),
        *([("added tokens", f"{len(source.added_tokens):,}")] if source.added_tokens else []),
        ("special ids", f"start {special.start}, end {', '.join(map(str, special.end))}"),
        ("limits", f"{limits.source_tokens:,} source tokens, {limits.new_tokens:,} new tokens"),
        ("search", _describe_search(manifest)),
        *([("usual", _describe_usual(manifest.usual))] if manifest.usual else []),
        ("verified on", ", ".join(manifest.verified_on)),
        *(("platform", _describe(platform)) for platform in manifest.platforms),
        *(("parity error", text) for text in errors),
        ("made with", ", ".join(f"{tool} {version}" for tool, version in manifest.tools.items())),
        ("sha256", sha256),
        *(("file", f"{name} ({file.bytes:,} bytes)") for name, file in manifest.files.items()),
    ]


def _describe_search(manifest: Manifest) -> str:
    """With no default target, the stored first id is only the one that export verified with."""
    if (
        manifest.languages
        and manifest.languages.target_tag == "forced"
        and not manifest.target_lang
    ):
        return manifest.search.replace(forced_first_id=None).describe()
    return manifest.search.describe()


def _describe_usual(usual: Usual) -> str:
    return f"score {usual.score:g} a token, outputs {usual.length_ratio:g} times as long as sources"


def _describe(platform: Platform) -> str:
    operators = f"kernels {platform.kernels}" if platform.kernels else "stock operators"
    hardware = platform.hardware or "unknown"
    return f"{platform.device} ({hardware}), {operators}, ONNX Runtime {platform.onnxruntime}"
