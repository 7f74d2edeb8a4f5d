"""Check a bundle's parity and BLEU against the eager model."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from seqport import records
from seqport.cli import flags
from seqport.errors import SeqportError
from seqport.files import replacing_file
from seqport.text import read_parallel


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)
    add = parser.add_argument
    add("--source", type=Path, required=True, metavar="FILE")
    add("--reference", type=Path, required=True, action="extend", nargs="+", metavar="FILE")
    add("--tokenize", choices=("13a", "zh", "char", "intl", "ja-mecab", "ko-mecab", "none"))
    add("--model", metavar="MODEL", help="default: the one that the bundle was made from")
    add("--report", type=Path, metavar="DIR")
    flags.add_search(parser)
    flags.add_device(parser)


def run(args: Namespace) -> int:
    from seqport.eval.gate import run_gate
    from seqport.eval.quality import Scorer
    from seqport.eval.report import FORMAT_VERSION
    from seqport.model.importers import load_checkpoint

    lines, *references = read_parallel([args.source, *args.reference])
    if not lines:
        raise SeqportError(f"{args.source} is empty")
    with flags.open_translator(args) as translator:
        origin = translator.manifest.model
        scorer = Scorer(references, translator.manifest.target_lang, args.tokenize)
        oracle = load_checkpoint(args.model or origin.location, origin.hints).oracle
        report = run_gate(translator, oracle, lines, scorer, flags.search_options(args, translator))
    for name, scores in ("bundle", report.bundle), ("eager", report.eager):
        if scores:
            print(f"{name:<8}BLEU {scores.bleu:.2f}  chrF {scores.chrf:.2f}")
    if report.parity:
        print(f"same    {report.parity.identical_fraction:.2%} of {report.lines} lines")
    for check in report.checks:
        print(f"{'pass' if check.passed else 'FAIL':<8}{check.detail}")
    print(*report.signatures.values(), sep="\n")
    if args.report:
        with replacing_file(args.report / "report.json") as stream:
            stream.write(records.dumps(report, FORMAT_VERSION))
    return int(not report.passed)
