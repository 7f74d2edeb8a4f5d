import contextlib
import json
import subprocess
import sys
import urllib.error
import urllib.request

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def server(*arguments):
    """`seqport serve` on a free loopback port, where torch cannot be imported."""
    code = "import sys; sys.modules['torch'] = None; from seqport.cli import main; sys.exit(main())"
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
