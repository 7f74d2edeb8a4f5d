"""`seqport eval`"""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import click

from seqport.cli import flags
from seqport.cli.command import command, option
from seqport.cli.console import show
from seqport.errors import SegmentError, SeqportError
from seqport.runtime import Translator
from seqport.text.lines import read_parallel

log = logging.getLogger(__name__)

_TOKENIZERS = "13a", "zh", "char", "intl", "ja-mecab", "ko-mecab", "none"
_data, _check = partial(option, group="Test set"), partial(option, group="Checks")
_file = partial(_data, type=flags.PATH, metavar="FILE")


@command("eval", example="seqport eval en-de --source test.en --reference test.de --report report")
@flags.bundle
@_file("--source", help="One segment a line.")
@_file("--reference", variadic=True, metavar="FILE...", help="One file for each set of references.")
@_file("--tsv", help="A source and its references on each line.")
@_data("--test-set", metavar="NAME", help="A set that sacrebleu downloads, such as wmt22.")
@_data("--language-pair", metavar="en-de", help="For --test-set.  [default: the bundle's]")
@_data("--tokenize", type=click.Choice(_TOKENIZERS), help="For BLEU.  [default: by language]")
@_check(
    "--model",
    type=flags.LOCATION,
    metavar="MODEL",
    help="The eager model.  [default: the bundle's own]",
)
@_check("--no-eager", is_flag=True, help="Skip parity, and need no PyTorch.")
@_check("--no-cache", is_flag=True, help="Neither reuse nor keep the eager outputs.")
@_check("--baseline", type=flags.PATH, metavar="FILE", help="Fail on a drop from these scores.")
@_check("--update-baseline", is_flag=True, help="Write that file, if all else passes.")
@_check("--max-drop", type=float, metavar="X", help="In BLEU and in chrF.  [default: 0.5]")
@_check("--min-bleu", type=float, metavar="X", help="An absolute floor.")
@_check(
    "--report", type=flags.PATH, metavar="DIR", help="Write JSON, JUnit, Markdown and HTML here."
)
@flags.search()
@flags.device()
def run(bundle: Path, no_eager: bool, no_cache: bool, report: Path | None, **values: Any) -> int:
    """Gate a bundle on parity with the eager model, and on BLEU and chrF.

    Give the test set as --source with --reference, as --tsv, or as --test-set.
    """
    from seqport.eval import gate
    from seqport.eval.reports import render

    origins = [values[name] for name in ("source", "tsv", "test_set") if values[name]]
    if len(origins) != 1:
        raise click.UsageError("give exactly one of --source, --tsv and --test-set")
    if bool(values["source"]) != bool(values["reference"]):
        raise SeqportError("--source and --reference go together")
    if values["model"] and no_eager:
        raise click.UsageError("--model cannot be used with --no-eager")
    names = "model", "baseline", "update_baseline", "max_drop", "min_bleu", "tokenize"
    with flags.open_translator(bundle, values) as translator:
        sources, *references = _test_set(translator, values)
        if report:  # find out now if the folder cannot be made
            report.mkdir(parents=True, exist_ok=True)
        try:
            outcome = gate.evaluate(
                translator,
                sources,
                references,
                options=flags.search_options(translator, values),
                eager=not no_eager,
                cache=not no_cache,
                **{name: values[name] for name in names if values[name] is not None},
            )
        except SegmentError as error:
            raise SeqportError(f"{origins[0]}, {error}") from error
    for warning in outcome.warnings:
        log.warning("%s", warning)
    show(render.render(outcome, "terminal.txt"), end="")
    if values["update_baseline"]:
        log.info("%s %s", "wrote" if outcome.passed else "did not write", values["baseline"])
    if report:
        render.write_reports(outcome, report)
    return int(not outcome.passed)


def _test_set(translator: Translator, values: Mapping[str, Any]) -> list[list[str]]:
    from seqport.eval.quality import testsets

    if values["source"]:
        return read_parallel([values["source"], *values["reference"]])
    if values["tsv"]:
        return testsets.read_tsv(values["tsv"])
    source = values["source_lang"] or translator.manifest.source_lang
    target = values["target_lang"] or translator.manifest.target_lang
    return testsets.fetch(values["test_set"], values["language_pair"] or f"{source}-{target}")
