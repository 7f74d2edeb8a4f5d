"""The flags that several commands share. Each is named for the field that it sets."""

import dataclasses
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from seqport.options import SearchOptions
from seqport.runtime import RunSettings, Translator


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
    add_languages(parser)
    add = parser.add_argument_group("search (the defaults are the bundle's)").add_argument
    add("--beams", type=int, metavar="N", help="1 is greedy")
    add("--max-new-tokens", type=int, metavar="N")
    add("--min-new-tokens", type=int, metavar="N")
    add("--length-penalty", type=float, metavar="X", help="above 0 favours longer outputs")
    add("--early-stopping", type=_early_stopping, metavar="true|false|never")
    add("--repetition-penalty", type=float, metavar="X", help="above 1 discourages repeats")
    add("--no-repeat-ngram-size", type=int, metavar="N")
    add("--target-prefix", metavar="TEXT", help="every output begins with this")
    add("--forced-first-id", type=int, metavar="ID")
    add("--forced-last-id", type=int, metavar="ID", help="forced at the length limit")
    add("--suppressed-ids", type=_ids, metavar="ID,ID")
    add(
        "--bad-words", type=_ids, action="append", metavar="ID,ID", help="a sequence to ban; repeat"
    )


def add_variety(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("several outputs, or random ones").add_argument
    add("--n-best", type=int, metavar="N", help="at most the number of beams; needs jsonl")
    add("--sample", action=BooleanOptionalAction)
    add("--temperature", type=float, metavar="X")
    add("--top-k", type=int, metavar="N", help="0 keeps every token")
    add("--top-p", type=float, metavar="X")
    add("--seed", type=int, metavar="N")


def given(args: Namespace, kind: Any) -> dict[str, Any]:
    """The flags that were given and are fields of the dataclass `kind`."""
    names = (field.name for field in dataclasses.fields(kind))
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def open_translator(args: Namespace, **defaults: Any) -> Translator:
    return Translator(args.bundle, **(defaults | given(args, RunSettings)))


def search_options(args: Namespace, translator: Translator) -> SearchOptions:
    return translator.options.replace(**given(args, SearchOptions))


def _ids(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def _early_stopping(word: str) -> bool | str:
    return {"true": True, "false": False}.get(word.lower(), word)
