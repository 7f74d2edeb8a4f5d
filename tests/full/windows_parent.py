"""A Windows program that starts seqport, since only Windows can make its kind of pipe.

`python windows_parent.py SCENARIO BUNDLE` reads lines, and prints what it found as JSON.
"""

import json
import os
import subprocess
import sys
import tempfile

from seqport import Translator
from seqport.text.lines import LineReader


def start(bundle, stderr=subprocess.DEVNULL):
    command = [sys.executable, "-m", "seqport", "translate", bundle, "--quiet"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, bufsize=0, stderr=stderr, **pipes)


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
    """Errors go to a file, since Wine's desktop may inherit the stream and outlive the command."""
    with tempfile.TemporaryFile() as errors, start(bundle, errors) as process:
        ask(process, lines[0])
        process.stdout.close()
        process.stdin.write(lines[1])
        status = process.wait()
        errors.seek(0)
        return errors.read().decode(), status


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
