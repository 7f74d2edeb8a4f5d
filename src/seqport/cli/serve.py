"""`seqport serve`"""

import os
from typing import Any

import click

from seqport.cli import flags
from seqport.cli.advice import suggest_kernels
from seqport.cli.command import command, option
from seqport.options import SearchOptions, TextOptions
from seqport.runtime import RunSettings
from seqport.serve.settings import ServerSettings


@command("serve", example="seqport serve en-de en-zh --port 8080")
@click.argument("bundles", type=flags.LOCATION, nargs=-1, required=True, metavar="BUNDLE...")
@option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    group="Server",
    help="The address to listen on.",
)
@option(
    "--port",
    default=5000,
    show_default=True,
    metavar="N",
    group="Server",
    help="0 picks a free one.",
)
@flags.derived_from(ServerSettings, "Server")
@flags.derived_from(TextOptions, "Text", ["markup", "alignment", "truncate"])
@flags.search()
@flags.device()
def run(bundles: tuple[str, ...], host: str, port: int, **values: Any) -> None:
    """Serve bundles over HTTP, in LibreTranslate's format and in seqport's own.

    A BUNDLE is a folder, or hf://OWNER/NAME[@REVISION].
    SIGHUP reloads the bundles, except on Windows. SIGTERM or Ctrl-C stops the server.
    """
    from seqport.serve.server import serve
    from seqport.serve.service import Service

    # click's own `envvar` would take an empty key for none, and leave the server open.
    chosen = flags.given(values, ServerSettings)
    chosen.setdefault("api_key", os.environ.get("SEQPORT_API_KEY"))
    settings = ServerSettings(
        search=flags.given(values, SearchOptions), text=flags.given(values, TextOptions), **chosen
    )

    def open_service() -> Service:
        service = Service(bundles, settings, **flags.given(values, RunSettings))
        suggest_kernels(served.translator for served in service.catalog.by_name.values())
        return service

    serve(open_service, host, port)
