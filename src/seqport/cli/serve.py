"""Serve bundles over HTTP, in LibreTranslate's format and in seqport's own."""

import logging
import os
import signal
import socket
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from seqport.cli import flags
from seqport.errors import SeqportError
from seqport.options import SearchOptions
from seqport.runtime.settings import RunSettings
from seqport.serve.settings import ServerSettings

log = logging.getLogger(__name__)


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
    flags.add_search(parser)
    flags.add_device(parser)


def run(args: Namespace) -> None:
    import uvicorn

    from seqport.serve.app import create_app

    settings = ServerSettings(
        search=flags.given(args, SearchOptions), **flags.given(args, ServerSettings)
    )
    app = create_app(args.bundles, settings, **flags.given(args, RunSettings))
    family = socket.AF_INET6 if ":" in args.host else socket.AF_INET
    try:
        listener = socket.create_server((args.host, args.port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SeqportError(f"cannot listen on {args.host}:{args.port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    # The access log would hold query strings, which hold users' text.
    server = uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="warning", ws="none"))
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again once it has drained
    log.info("serving on http://%s:%d", args.host, listener.getsockname()[1])
    with listener:
        server.run([listener])
