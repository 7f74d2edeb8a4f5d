"""`seqport eval`"""

import logging
from typing import Any

import click

from seqport.cli import flags, testset
from seqport.cli.command import command
from seqport.cli.garbage import rare_collections
from seqport.cli.testset import check

log = logging.getLogger(__name__)

_KEYWORDS = (
    *("model", "parity_lines"),
    *("baseline", "update_baseline", "accept_drop", "min_bleu"),
)


@command("eval", example="seqport eval en-de --source test.en --reference test.de --report report")
@flags.bundle
@testset.options
@testset.data(
    "--truncate", **flags.TRUNCATION, help="Cut a source that is over the limit, and warn."
)
@check(
    "--model",
    type=flags.LOCATION,
    metavar="MODEL",
    help="The eager model.  [default: the bundle's own]",
)
@check(
    "--parity-lines",
    type=int,
    metavar="N",
    help="Run the eager model on only this many lines, spread over the set.  [default: all]",
)
@check("--no-eager", is_flag=True, help="Skip parity, and need no PyTorch.")
@check("--no-cache", is_flag=True, help="Neither reuse nor keep the eager outputs.")
@check("--baseline", type=flags.PATH, metavar="FILE", help="Fail on a drop from these scores.")
@check("--update-baseline", is_flag=True, help="Write that file, if every check passes.")
@check("--accept-drop", is_flag=True, help="Write it even over better scores.")
@check("--min-bleu", type=float, metavar="X", help="An absolute floor; 0 allows a score near zero.")
@flags.search()
@flags.device()
def run(bundle: str, no_eager: bool, no_cache: bool, **values: Any) -> int:
    """Gate a bundle on parity with the eager model, and on quality.

    Give the test set as --source with --reference, as a table, or as --test-set.
    """
    from seqport.eval import evaluate

    testset.origin_of(values)
    if values["model"] and no_eager:
        raise click.UsageError("--model cannot be used with --no-eager")
    with rare_collections(), flags.open_translator(bundle, values) as translator:
        languages = translator.manifest.source_lang, translator.manifest.target_lang
        with testset.opened(values, languages) as (sources, references, _):
            outcome = evaluate(
                translator,
                sources,
                references,
                options=flags.search_options(translator, values),
                eager=not no_eager,
                cache=not no_cache,
                truncate=values["truncate"] or False,
                **{name: values[name] for name in (*_KEYWORDS, *testset.KEYWORDS)},
            )
    status = testset.conclude(outcome, values["report"])
    if values["update_baseline"]:
        advice = "; --accept-drop would" if outcome.failed_stage == "baseline" else ""
        log.info("%s %s%s", "did not write" if status else "wrote", values["baseline"], advice)
    return status
