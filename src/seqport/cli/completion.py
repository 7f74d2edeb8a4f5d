"""`seqport completion`, and the answers to a shell that has loaded its script."""

import click

from seqport.cli.command import command
from seqport.cli.console import STDOUT
from seqport.errors import writing

VARIABLE = "_SEQPORT_COMPLETE"


@command("completion", example="seqport completion bash")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def run(shell: str) -> int:
    """Print a script that completes seqport's commands in a shell.

    Save it where your shell loads completions, or evaluate it in the shell's start-up file.
    """
    return complete(click.get_current_context().find_root().command, f"{shell}_source")


def complete(root: click.Command, instruction: str) -> int:
    from click.shell_completion import shell_complete

    with writing(STDOUT):
        return shell_complete(root, {}, "seqport", VARIABLE, instruction)
