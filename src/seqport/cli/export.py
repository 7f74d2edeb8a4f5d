"""`seqport export`"""

import logging
from pathlib import Path
from typing import Any, get_args

import click

from seqport.bundle.location import refuse_upload
from seqport.bundle.manifest import Precision
from seqport.bundle.notes import parse_notes
from seqport.cli import flags
from seqport.cli.command import command, option
from seqport.cli.console import show
from seqport.cli.garbage import rare_collections
from seqport.fields import settings_of
from seqport.options import NOT_STORED, ImportOptions, SearchOptions
from seqport.progress import silenced_libraries
from seqport.text.lines import one_line

log = logging.getLogger(__name__)


@command("export", example="seqport export google-t5/t5-small -o en-de --target-lang de")
@click.argument("model", type=flags.LOCATION)
@option(
    "-o", "--output", type=flags.PATH, required=True, metavar="BUNDLE", help="The folder to write."
)
@option(
    "--precision",
    type=click.Choice(get_args(Precision)),
    default="fp32",
    show_default=True,
    help="int8 is for CPUs, and fp16 for GPUs.",
)
@option(
    "--max-source-tokens",
    type=int,
    metavar="N",
    help="The longest source.  [default: 1024, or the model's limit]",
)
@option(
    "--device",
    default="auto",
    show_default=True,
    metavar="D",
    help="Verify here too, after the CPU.",
)
@option(
    "--threads",
    type=int,
    metavar="N",
    help="CPU threads in all.  [default: the cores available]",
)
@option(
    "--note",
    multiple=True,
    metavar="KEY=VALUE",
    help="Record a name, a licence or a training run; repeat it for several.",
)
@flags.derived_from(ImportOptions, "Text")
@flags.derived_from(SearchOptions, "Search defaults", NOT_STORED, "the checkpoint's")
def run(
    model: str, output: Path, precision: Precision, note: tuple[str, ...], **values: Any
) -> None:
    """Write a checkpoint as a bundle, verified against the eager model.

    MODEL is a checkpoint file, a folder, a Hugging Face id, or my_model.py:build. The search flags
    become the bundle's defaults.
    """
    refuse_upload(output)  # before PyTorch's slow import
    notes, search = parse_notes(note), flags.given(values, SearchOptions)
    keywords = {k: v for k, v in values.items() if k not in settings_of(SearchOptions)} | search
    with rare_collections():
        log.info("importing PyTorch")
        with silenced_libraries():
            from seqport.eval.parity.errors import TOLERANCES
            from seqport.pipeline import export

        exported = export(model, output, precision=precision, notes=notes, **keywords)
    size = sum(record.bytes for record in exported.manifest.files.values())
    show(f"bundle  {output} ({precision}, {size / 1e6:.1f} MB)")
    for device, errors in exported.parity.items():
        show(f"parity  {device}: {errors.describe(TOLERANCES[precision])}")
    show(f"search  {exported.manifest.search.describe()}")
    show("sample  {} -> {}".format(*map(one_line, exported.sample)))
