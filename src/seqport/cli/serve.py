"""Serve bundles over HTTP, in LibreTranslate's format and in seqport's own."""

import os
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from seqport.cli import flags
from seqport.options import SearchOptions
from seqport.runtime import RunSettings
from seqport.serve.settings import ServerSettings


def configure(parser: ArgumentParser) -> None:
    add, usual = parser.add_argument, ServerSettings()
    add("bundles", type=Path, nargs="+", metavar="BUNDLE")
    add("--host", default="127.0.0.1", metavar="H", help="default: 127.0.0.1")
    add("--port", type=int, default=5000, metavar="P", help="default: 5000; 0 picks a free one")
    add(
        "--api-key",
        default=os.environ.get("SEQPORT_API_KEY"),
        metavar="KEY",
        help="or SEQPORT_API_KEY",
    )
    add(
        "--split-sentences",
        action=BooleanOptionalAction,
        help="default: for bundles that translate",
    )
    add("--max-body-bytes", type=int, metavar="N", help=f"default: {usual.max_body_bytes}")
    add(
        "--max-lines",
        type=int,
        metavar="N",
        help=f"sentences in a request (default: {usual.max_lines})",
    )
    add(
        "--max-queue",
        type=int,
        metavar="N",
        help=f"sentences for a bundle (default: {usual.max_queue})",
    )
    add("--read-timeout", type=float, metavar="S", help=f"default: {usual.read_timeout}")
    add("--shutdown-timeout", type=float, metavar="S", help=f"default: {usual.shutdown_timeout}")
    flags.add_search(parser)
    flags.add_device(parser)


def run(args: Namespace) -> None:
    from seqport.serve.server import serve
    from seqport.serve.service import Service

    settings = ServerSettings(
        search=flags.given(args, SearchOptions), **flags.given(args, ServerSettings)
    )
    run = flags.given(args, RunSettings)
    serve(lambda: Service(args.bundles, settings, **run), args.host, args.port)
