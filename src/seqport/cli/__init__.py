"""The `seqport` command. Each subcommand is a module, which imports heavy libraries as it runs."""

import gc
import os
import sys
from collections.abc import Sequence

import click

import seqport
from seqport.cli import (
    check,
    compare,
    completion,
    evaluate,
    export,
    inspect,
    serve,
    train,
    translate,
)
from seqport.cli.command import Group
from seqport.cli.console import console, show_error
from seqport.errors import SeqportError

_EXTRAS = {
    **dict.fromkeys(
        ["torch", "onnx", "onnx_ir", "onnxscript", "transformers", "safetensors", "peft"], "export"
    ),
    **dict.fromkeys(["sacrebleu", "jinja2", "rouge_score"], "eval"),
    **dict.fromkeys(["fastapi", "uvicorn", "prometheus_client"], "serve"),
    "sacremoses": "moses",
}


@click.group(
    cls=Group,
    help=seqport.__doc__,
    example="seqport translate --help",
    commands=[
        m.run
        for m in (export, translate, evaluate, compare, check, inspect, serve, train, completion)
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    no_args_is_help=False,
)
@click.version_option(seqport.__version__, message="seqport %(version)s")
def cli() -> None:
    pass


def main(argv: Sequence[str] | None = None) -> int:
    """Every failure is one line on standard error, so click's own reporting is not used."""
    if argv is None:  # what was imported lives until the end, so collecting it only takes time
        gc.freeze()
    try:
        with console():
            if instruction := os.environ.get(completion.VARIABLE):
                return completion.complete(cli, instruction)
            return _run(list(sys.argv[1:] if argv is None else argv))
    except click.exceptions.Exit as done:  # after --help or --version
        return done.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "seqport"
        return _fail(f"{error.format_message()} (see {command} --help)")
    except SeqportError as error:
        return _fail(str(error), error.exit_status)
    except BrokenPipeError:  # as in `seqport translate ... | head`
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130


def _run(arguments: list[str]) -> int:
    with cli.make_context("seqport", arguments) as context:
        try:
            return cli.invoke(context) or 0
        except ModuleNotFoundError as error:
            if (package := str(error.name).partition(".")[0]) not in _EXTRAS:
                raise
            # The export extra includes the eval one, so name the one that has all that is needed.
            needs_all = context.invoked_subcommand in ("export", "train")
            extra = "export" if needs_all else _EXTRAS[package]
            raise SeqportError(f"this needs {package}; install seqport[{extra}]") from error


def _fail(message: str, status: int = SeqportError.exit_status) -> int:
    show_error(message)
    return status
