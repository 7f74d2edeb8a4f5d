"""Train a small reference Transformer on parallel text."""

import dataclasses
from argparse import ArgumentParser, Namespace
from pathlib import Path

from seqport.cli import flags
from seqport.options import Recipe


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--source", type=Path, required=True, metavar="FILE")
    parser.add_argument("--target", type=Path, required=True, metavar="FILE")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
    flags.add_languages(parser)
    add = parser.add_argument_group("recipe").add_argument
    for field in dataclasses.fields(Recipe):
        description = f"{field.metadata['help']} (default: {field.default})"
        add(f"--{field.name.replace('_', '-')}", type=field.type, metavar="N", help=description)


def run(args: Namespace) -> None:
    from seqport.model.train import train

    recipe = Recipe(**flags.given(args, Recipe))
    train(args.source, args.target, args.output, recipe, args.source_lang, args.target_lang)
    print(f"wrote {args.output}")
