"""`seqport compare`"""

import os
from typing import Any

import click

from seqport.bundle.location import is_on_hub, read_manifest
from seqport.cli import flags, testset
from seqport.cli.command import command
from seqport.options import SearchOptions, TextOptions
from seqport.runtime import RunSettings

_KEYWORDS = "max_group_drop", "max_slowdown"


@command("compare", example="seqport compare production candidate --tsv test.tsv --report report")
@click.argument("old", type=flags.LOCATION)
@click.argument("new", type=flags.LOCATION)
@testset.options
@testset.column("--group-column", help="A table's column of domains, customers or the like.")
@testset.file("--group", help="The same for --source, with a label on each line.")
@testset.data(
    "--no-references", is_flag=True, help="Take none of a table's columns for references."
)
@testset.check("--max-group-drop", type=float, metavar="X", help="In any one group.  [default: 2]")
@testset.check(
    "--max-slowdown",
    type=float,
    metavar="X",
    help="Time both in turns, and fail if NEW takes over X times as long, such as 1.2.",
)
@flags.derived_from(TextOptions, "Text", ["alignment"])
@flags.search()
@flags.device()
def run(old: str, new: str, **values: Any) -> int:
    """Tell whether a release is worse than the one before it, and on which lines.

    OLD and NEW are bundles, or files with another engine's output for each sentence. Each bundle
    keeps its own search options, unless a flag changes them for both. Without references, NEW
    fails if significantly more of its lines have a warning.
    """
    from seqport.eval import compare

    bundles = [side for side in (new, old) if is_on_hub(side) or os.path.isdir(side)]
    manifests = [read_manifest(each)[1] for each in bundles]  # a mistake in either shows at once
    manifest = manifests[0] if manifests else None
    languages = (manifest.source_lang, manifest.target_lang) if manifest else (None, None)
    keywords = {name: values[name] for name in (*testset.KEYWORDS, *_KEYWORDS)}
    for kind in SearchOptions, TextOptions, RunSettings:
        keywords |= flags.given(values, kind)
    with testset.opened(values, languages, needs_references=False) as (sources, references, groups):
        outcome = compare(old, new, sources, references, groups=groups, **keywords)
    return testset.conclude(outcome, values["report"])
