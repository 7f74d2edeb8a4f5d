"""Gate a bundle on parity with the eager model, and on BLEU and chrF."""

import logging
from argparse import ArgumentParser, Namespace
from pathlib import Path

from seqport.cli import flags
from seqport.errors import SegmentError, SeqportError
from seqport.runtime import Translator
from seqport.text.lines import read_parallel

log = logging.getLogger(__name__)


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)
    group = parser.add_argument_group("test set")
    add = group.add_mutually_exclusive_group(required=True).add_argument
    add("--source", type=Path, metavar="FILE")
    add("--tsv", type=Path, metavar="FILE", help="a source and its references on each line")
    add("--test-set", metavar="NAME", help="one that sacrebleu downloads, such as wmt22")
    add = group.add_argument
    add(
        "--reference",
        type=Path,
        action="extend",
        nargs="+",
        metavar="FILE",
        help="one for each set",
    )
    add("--language-pair", metavar="en-de", help="for --test-set (default: the bundle's)")
    add("--tokenize", choices=("13a", "zh", "char", "intl", "ja-mecab", "ko-mecab", "none"))
    group = parser.add_argument_group("checks")
    add = group.add_mutually_exclusive_group().add_argument
    add("--model", metavar="MODEL", help="default: the one that the bundle was made from")
    add("--no-eager", action="store_true", help="skip parity, and need no PyTorch")
    add = group.add_argument
    add("--no-cache", action="store_true", help="neither reuse nor keep the eager outputs")
    add("--baseline", type=Path, metavar="FILE", help="fail on a drop from these scores")
    add("--update-baseline", action="store_true", help="write that file, if all else passes")
    add("--max-drop", type=float, metavar="X", help="in BLEU and in chrF (default: 0.5)")
    add("--min-bleu", type=float, metavar="X", help="an absolute floor")
    add("--report", type=Path, metavar="DIR", help="write JSON, JUnit, Markdown and HTML here")
    flags.add_search(parser)
    flags.add_device(parser)


def run(args: Namespace) -> int:
    from seqport.eval import gate
    from seqport.eval.reports import render

    if bool(args.source) != bool(args.reference):
        raise SeqportError("--source and --reference go together")
    with flags.open_translator(args) as translator:
        sources, *references = _test_set(args, translator)
        if args.report:  # a folder that cannot be made is better known now
            args.report.mkdir(parents=True, exist_ok=True)
        try:
            report = gate.evaluate(
                translator,
                sources,
                references,
                options=flags.search_options(args, translator),
                model=args.model,
                eager=not args.no_eager,
                cache=not args.no_cache,
                baseline=args.baseline,
                update_baseline=args.update_baseline,
                max_drop=gate.MAX_DROP if args.max_drop is None else args.max_drop,
                min_bleu=args.min_bleu,
                tokenize=args.tokenize,
            )
        except SegmentError as error:
            raise SeqportError(f"{args.source or args.tsv or args.test_set}, {error}") from error
    for warning in report.warnings:
        log.warning("%s", warning)
    print(render.render(report, "terminal.txt"), end="")
    if args.update_baseline:
        log.info("%s %s", "wrote" if report.passed else "did not write", args.baseline)
    if args.report:
        render.write_reports(report, args.report)
    return int(not report.passed)


def _test_set(args: Namespace, translator: Translator) -> list[list[str]]:
    from seqport.eval.quality import testsets

    if args.source:
        return read_parallel([args.source, *args.reference])
    if args.tsv:
        return testsets.read_tsv(args.tsv)
    source = args.source_lang or translator.manifest.source_lang
    target = args.target_lang or translator.manifest.target_lang
    return testsets.fetch(args.test_set, args.language_pair or f"{source}-{target}")
