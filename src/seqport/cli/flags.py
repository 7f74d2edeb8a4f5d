"""The flags that several commands share. Each is named for the field that it sets."""

import dataclasses
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from seqport.options import SearchOptions
from seqport.runtime.settings import RunSettings
from seqport.runtime.translator import Translator


def add_bundle(parser: ArgumentParser) -> None:
    parser.add_argument("bundle", type=Path, metavar="BUNDLE", help="a folder written by export")


def add_languages(parser: ArgumentParser) -> None:
    parser.add_argument("--source-lang", metavar="L", help="the source's language code")
    parser.add_argument("--target-lang", metavar="L", help="the target's language code")


def add_device(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("device").add_argument
    add("--device", metavar="D", help="auto (the default), cpu, cuda or cuda:N")
    add("--threads", type=int, metavar="N", help="in all (default: the cores available)")
    add("--workers", type=int, metavar="N", help="batches decoded at once; 1 for least latency")
    add("--batch-size", type=int, metavar="N", help="most sentences in a batch")
    add("--batch-tokens", type=int, metavar="N", help="most source tokens in a batch")
    add("--cuda-graphs", action=BooleanOptionalAction, help="launch each step as one CUDA graph")
    add("--tf32", action="store_true", default=None, help="allow TF32 in an fp32 bundle on CUDA")
    add("--gpu-memory-mb", type=int, metavar="N", help="a limit on GPU memory")


def add_search(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("search (the defaults are the bundle's)").add_argument
    add("--beams", type=int, metavar="N", help="1 is greedy")
    add("--max-new-tokens", type=int, metavar="N")
    add("--min-new-tokens", type=int, metavar="N")
    add("--length-penalty", type=float, metavar="X", help="above 0 favours longer outputs")
    add("--early-stopping", type=_early_stopping, metavar="true|false|never")
    add("--repetition-penalty", type=float, metavar="X", help="above 1 discourages repeats")
    add("--no-repeat-ngram-size", type=int, metavar="N")


def given(args: Namespace, kind: Any) -> dict[str, Any]:
    """The flags that were given and are fields of the dataclass `kind`."""
    names = (field.name for field in dataclasses.fields(kind))
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def open_translator(args: Namespace, **defaults: Any) -> Translator:
    return Translator(args.bundle, **(defaults | given(args, RunSettings)))


def search_options(args: Namespace, translator: Translator) -> SearchOptions:
    return translator.options.replace(**given(args, SearchOptions))


def _early_stopping(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word.lower(), word)
