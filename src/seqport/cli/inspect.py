"""Show what a bundle holds."""

import dataclasses
from argparse import ArgumentParser, Namespace

from seqport.bundle.manifest import Manifest
from seqport.cli import flags
from seqport.options import SearchOptions
from seqport.text.lines import one_line


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)


def run(args: Namespace) -> None:
    manifest = Manifest.read(args.bundle)
    model, limits, special = manifest.model, manifest.limits, manifest.special_ids
    source, target = manifest.source_vocabulary, manifest.target_vocabulary
    usual = dataclasses.asdict(SearchOptions()) | {"beams": None, "max_new_tokens": None}
    search = {k: v for k, v in dataclasses.asdict(manifest.search).items() if v != usual[k]}
    rows = [
        ("model", f"{model.location} ({model.family}, {model.parameters:,} parameters)"),
        ("precision", manifest.precision),
        ("languages", f"{manifest.source_lang or '?'} -> {manifest.target_lang or '?'}"),
        *([("may choose", ", ".join(manifest.languages.ids))] if manifest.languages else []),
        ("prefix", repr(manifest.prefix)),
        ("vocabulary", f"{source.size:,} ({source.kind}) -> {target.size:,} ({target.kind})"),
        ("special ids", f"start {special.start}, end {', '.join(map(str, special.end))}"),
        ("limits", f"{limits.source_tokens:,} source tokens, {limits.new_tokens:,} new tokens"),
        ("search", ", ".join(f"{name} {value}" for name, value in search.items())),
        ("verified on", ", ".join(manifest.verified_on)),
        ("made with", ", ".join(f"{tool} {version}" for tool, version in manifest.tools.items())),
        *(("file", f"{name} ({file.bytes:,} bytes)") for name, file in manifest.files.items()),
    ]
    for label, text in rows:
        print(f"{label:<13}{one_line(text)}")
