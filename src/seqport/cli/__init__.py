"""The `seqport` command. Each subcommand is a module with `configure` and `run`."""

import argparse
import io
import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NoReturn

import seqport
from seqport.cli import check, evaluate, export, inspect, serve, train, translate
from seqport.errors import SeqportError
from seqport.text.lines import one_line

_COMMANDS = {
    "export": export,
    "translate": translate,
    "eval": evaluate,
    "check": check,
    "inspect": inspect,
    "serve": serve,
    "train": train,
}
_EXTRAS = {
    **dict.fromkeys(
        ["torch", "onnx", "onnx_ir", "onnxscript", "transformers", "safetensors"], "export"
    ),
    **dict.fromkeys(["sacrebleu", "jinja2"], "eval"),
    **dict.fromkeys(["fastapi", "uvicorn", "prometheus_client"], "serve"),
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with _console():
            status = _run(_parser().parse_args(argv))
            sys.stdout.flush()
            return status
    except SeqportError as error:
        return _fail(str(error), error.exit_status)
    except BrokenPipeError:  # as in `seqport translate ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130


def _run(args: argparse.Namespace) -> int:
    try:
        return _COMMANDS[args.command].run(args) or 0
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in _EXTRAS:
            raise
        # The export extra holds the eval one, so name the one that brings all that is needed.
        extra = "export" if args.command in ("export", "train") else _EXTRAS[package]
        raise SeqportError(f"this needs {package}; install seqport[{extra}]") from error


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SeqportError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="seqport", description=seqport.__doc__)
    parser.add_argument("--version", action="version", version=f"seqport {seqport.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        module.configure(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    return parser


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        label = "warning: " if record.levelno >= logging.WARNING else ""
        return label + one_line(record.getMessage())


@contextmanager
def _console() -> Iterator[None]:
    """UTF-8 whatever the locale, our log on standard error, and a tidy end on SIGTERM."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    log, handler = logging.getLogger("seqport"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    previous = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
        log.removeHandler(handler)


def _fail(message: str, status: int = SeqportError.exit_status) -> int:
    print(f"seqport: error: {one_line(message)}", file=sys.stderr)
    return status
