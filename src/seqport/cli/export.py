"""Write a checkpoint as a bundle, verified against the eager model."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import get_args

from seqport.bundle.manifest import Precision
from seqport.cli import flags
from seqport.options import ImportOptions, Markers
from seqport.text.lines import one_line


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a checkpoint file, a folder, or a Hugging Face id")
    add("-o", "--output", type=Path, required=True, metavar="BUNDLE")
    add("--precision", choices=get_args(Precision), default="fp32")
    add("--low-latency", action="store_true", help="int8 for single sentences; slower in batches")
    add("--prefix", metavar="TEXT", help="put before every source, such as T5's task")
    flags.add_languages(parser)
    add("--max-source-tokens", type=int, metavar="N", help="default: 1024, or the model's limit")
    add("--device", default="auto", metavar="D", help="verify here too, after the CPU")
    add = parser.add_argument_group("for a bare state dict").add_argument
    add("--heads", type=int, metavar="N", help="attention heads, which weights do not tell")
    add("--source-vocab", metavar="F", help="SentencePiece .model, tokenizer.json or word list")
    add("--target-vocab", metavar="F", help="likewise; without one, the bundle works in ids")
    for role in "start", "end", "pad", "unknown":
        add(f"--{role}-id", type=int, metavar="ID", help="default: the vocabulary's")
    add("--source-markers", choices=get_args(Markers), help="around a source (default: end)")
    add = parser.add_argument_group("for torch.nn.Transformer weights").add_argument
    add("--norm-first", action=BooleanOptionalAction, help="as given to its constructor")
    add("--activation", choices=("relu", "gelu"), help="likewise (default: relu)")


def run(args: Namespace) -> None:
    from seqport.eval.parity.errors import TOLERANCES
    from seqport.pipeline import export

    exported = export(
        args.model,
        args.output,
        precision=args.precision,
        device=args.device,
        max_source_tokens=args.max_source_tokens,
        low_latency=args.low_latency,
        **flags.given(args, ImportOptions),
    )
    size = sum(record.bytes for record in exported.manifest.files.values())
    print(f"bundle  {args.output} ({args.precision}, {size / 1e6:.1f} MB)")
    for device, errors in exported.parity.items():
        print(f"parity  {device}: {errors.describe(TOLERANCES[args.precision])}")
    print("sample  {} -> {}".format(*map(one_line, exported.sample)))
