import contextlib
import json
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SLOW = {"options": {"min_new_tokens": 1000, "max_new_tokens": 1000}}


@contextlib.contextmanager
def server(*arguments, setup=""):
    """`seqport serve` on a free loopback port, where torch cannot be imported.

    `setup` is code for the server's process to run first.
    """
    code = f"import sys\nsys.modules['torch'] = None\n{setup}\n"
    code += "from seqport.cli import main\nsys.exit(main())"
    command = [
        sys.executable,
        "-c",
        code,
        "serve",
        *map(str, arguments),
        "--port=0",
        "--device=cpu",
    ]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        try:
            first = process.stdout.readline()
            assert first.startswith("serving on http://127.0.0.1:"), first + process.stdout.read()
            process.url = first.split()[-1]
            yield process
        finally:
            process.terminate()


def ask(url, data=None, headers=None, **fields):
    """The status and the parsed answer. `fields` are sent as JSON."""
    if fields:
        data, headers = (
            json.dumps(fields).encode(),
            {"Content-Type": "application/json", **(headers or {})},
        )
    try:
        reply = DIRECT.open(urllib.request.Request(url, data, headers or {}), timeout=120)
    except urllib.error.HTTPError as error:
        reply = error
    with reply:
        body = reply.read().decode()
    return reply.status, json.loads(body) if "json" in reply.headers["Content-Type"] else body


def connect(url):
    return socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port), timeout=60)


def head(route, length):
    lines = "Host: x", "Content-Type: application/json", f"Content-Length: {length}", "", ""
    return "\r\n".join([f"POST {route} HTTP/1.1", *lines]).encode()


def metric(url, name):
    found = re.findall(rf"^seqport_{name}\S* (\S+)$", ask(f"{url}/metrics")[1], re.MULTILINE)
    return sum(map(float, found))


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def held_until(release, after=0):
    """Setup that holds the workers, after some steps, until the file `release` exists."""
    return f"""
import itertools, os, time
from seqport.runtime.backends.graphs import Step
steps, run = itertools.count(), Step.run
def held(step):
    if next(steps) >= {after}:
        while not os.path.exists({str(release)!r}):
            time.sleep(0.005)
    run(step)
Step.run = held
"""
