"""A Windows program that starts seqport, since only Windows can make its kind of pipe.

`python windows_parent.py SCENARIO BUNDLE` reads lines, and prints what it found as JSON.
"""

import json
import os
import subprocess
import sys

from seqport import Translator
from seqport.text.lines import LineReader

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def start(bundle):
    command = [sys.executable, "-m", "seqport", "translate", bundle, "--quiet"]
    return subprocess.Popen(command, bufsize=0, **PIPES)


def ask(process, line):
    process.stdin.write(line)
    return process.stdout.readline().decode()


def all_at_once(bundle, lines):
    process = start(bundle)
    return process.communicate(b"".join(lines))[0].decode(), process.returncode


def line_by_line(bundle, lines):
    with start(bundle) as process:
        answers = [ask(process, line) for line in lines]
        process.stdin.close()
        return "".join(answers), process.wait()


def reader_leaves(bundle, lines):
    with start(bundle) as process:
        ask(process, lines[0])
        process.stdout.close()
        process.stdin.write(lines[1])
        return process.stderr.read().decode(), process.wait()


def largest_batch(bundle, lines):
    """The lines must fit in the pipe's buffer."""
    sizes, (reading, writing) = [], os.pipe()
    os.write(writing, b"".join(lines))
    with Translator(bundle, "cpu", workers=1) as translator:
        translator.observe_batches(sizes.append)
        reader = LineReader(reading, "a pipe")
        results = translator.translate_iter(reader, is_ready=reader.is_ready)
        for _ in lines:
            next(results)
    return max(sizes)


if __name__ == "__main__":
    scenario, bundle = sys.argv[1:]
    print(json.dumps(globals()[scenario](bundle, sys.stdin.buffer.readlines())))
