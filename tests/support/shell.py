"""Commands as a shell or a service runs them."""

import select
import subprocess
import sys

SEQPORT = [sys.executable, "-m", "seqport"]
BROKEN_STREAMS = [
    ("<&-", "standard input: it is closed"),
    (">&-", "standard output: it is closed"),
    (">/dev/full", "standard output: No space left"),
]


def in_shell(line, *arguments, cwd=None, text=""):
    """Run a line of sh, in which `seqport` is this one and `$1` is the first argument."""
    script = f'seqport() {{ "{sys.executable}" -m seqport "$@"; }}\n{line}'
    command = ["sh", "-c", script, "sh", *map(str, arguments)]
    return subprocess.run(command, input=text, cwd=cwd, capture_output=True, text=True, timeout=120)


def converse(command, lines):
    """Write each line only once the one before it has been answered."""
    answers, pipes = [], {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(list(map(str, command)), **pipes) as process:
        for line in lines:
            process.stdin.write(f"{line}\n".encode())
            assert select.select([process.stdout], [], [], 60)[0], "no answer"
            answers.append(process.stdout.readline().decode().removesuffix("\n"))
    assert process.returncode == 0
    return answers
