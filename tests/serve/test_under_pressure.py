"""Many clients, large requests, too little memory, and clients that stall or leave."""

import json
import re
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.paths import SAMPLE
from tests.support.serving import SLOW, ask, connect, eventually, head, held_until, metric, server


def generate(process, text, **options):
    return ask(f"{process.url}/v1/generate", input=text, options=options)


def log_of(process):
    process.terminate()
    return process.stdout.read()


def test_concurrent_requests_share_batches(bundle, translator, tmp_path):
    with (
        server(bundle, setup=held_until(tmp_path / "go")) as process,
        ThreadPoolExecutor(40) as pool,
    ):
        url = f"{process.url}/translate"
        answers = pool.map(lambda q: ask(url, q=q, source="en", target="zh"), SAMPLE[:40])
        assert eventually(lambda: metric(process.url, "queue_lines") >= 40)
        (tmp_path / "go").touch()
        expected = translator.translate(SAMPLE[:40], split_sentences=True)
        assert list(answers) == [(200, {"translatedText": result.text}) for result in expected]
        assert metric(process.url, "batch_lines_sum") > 4 * metric(process.url, "batch_lines_count")


def test_a_short_request_overtakes_large_ones(bundle, translator):
    large = [(SAMPLE * 2, {}), (["Hi"], {"beams": 32})]
    with server(bundle, "--shutdown-timeout=0") as process, ThreadPoolExecutor() as pool:
        others = [pool.submit(generate, process, q, **o, **SLOW["options"]) for q, o in large]
        assert eventually(lambda: metric(process.url, "queue_lines") > 300)
        status, answer = generate(process, "I like tea.")
        assert not any(other.done() for other in others)
        process.terminate()
    assert status == 200
    assert answer["results"][0]["text"] == translator.translate(["I like tea."])[0].text


def ask_48_with_8_beams(process, translator):
    """Return the statuses, having checked that each 200 holds that request's own translation."""
    expected = translator.translate(SAMPLE[:48], beams=8, split_sentences=True)
    with ThreadPoolExecutor(48) as pool:
        answers = list(pool.map(lambda line: generate(process, line, beams=8), SAMPLE[:48]))
    for (status, answer), result in zip(answers, expected, strict=True):
        assert status == 503 or (status, answer["results"][0]["text"]) == (200, result.text)
    return {status for status, _ in answers}


@pytest.mark.parametrize(("rows", "statuses"), [(4, {200}), (0, {503})])
def test_a_memory_error_gives_the_right_answer_or_503(bundle, translator, tmp_path, rows, statuses):
    setup = f"""{held_until(tmp_path / "go")}
Step.run = lambda step: held(step) if step.shape.rows <= {rows} else bytes(2**62)
"""
    with server(bundle, setup=setup) as process, ThreadPoolExecutor() as pool:
        asking = pool.submit(ask_48_with_8_beams, process, translator)
        assert eventually(lambda: asking.done() or metric(process.url, "queue_lines") >= 48)
        (tmp_path / "go").touch()
        assert asking.result() == statuses
        assert "warning: cpu ran out of memory" in log_of(process)


@pytest.mark.parametrize("spare_mb", [12, 0])
def test_an_address_space_capped_just_over_the_servers_size(bundle, translator, spare_mb):
    """glibc reserves 64 MB for each thread's heap, which would leave room under any cap."""
    setup = "import ctypes; ctypes.CDLL(None).mallopt(-8, 1)"  # M_ARENA_MAX
    with server(bundle, setup=setup) as process:
        assert generate(process, SAMPLE[:4], beams=8)[0] == 200
        [size] = re.findall(r"VmSize:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        cap = int(size) * 1024 + spare_mb * 2**20
        resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, resource.RLIM_INFINITY))
        for _ in range(3):
            ask_48_with_8_beams(process, translator)
        resource.prlimit(process.pid, resource.RLIMIT_AS, (resource.RLIM_INFINITY,) * 2)
        assert ask_48_with_8_beams(process, translator) == {200}
        assert "ran out of memory" in log_of(process)


FRAGMENT_THE_HEAP = """
import ctypes, resource, signal
libc = ctypes.CDLL(None)
libc.mallopt(-8, 1)  # M_ARENA_MAX
libc.mallopt(-4, 0)  # M_MMAP_MAX, so that a freed block stays in the heap
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

def fragment(*_):
    blocks = [libc.malloc(2**17) for _ in range(256)]
    resource.setrlimit(resource.RLIMIT_AS, (0, resource.RLIM_INFINITY))
    while libc.malloc(2**17):
        pass
    for block in sorted(blocks)[1:-1:2]:
        libc.free(block)
    print("fragmented", flush=True)

signal.signal(signal.SIGUSR1, fragment)
"""


def test_a_request_is_read_when_only_small_blocks_are_free(bundle):
    with server(bundle, setup=FRAGMENT_THE_HEAP) as process:
        assert generate(process, "Hi")[0] == 200
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "fragmented\n"
        try:
            assert ask(f"{process.url}/health/live")[0] == 200
        finally:
            process.kill()  # it has no memory to shut down with


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_ends_its_work(bundle, tmp_path, stream):
    """The workers are held at their fifth step until the server has seen the client go."""
    body = json.dumps({"input": ["Hi"] * (1 if stream else 300), "stream": stream, **SLOW}).encode()
    with server(bundle, setup=held_until(tmp_path / "go", after=4)) as process:
        with connect(process.url) as client:
            client.sendall(head("/v1/generate", len(body)) + body)
            assert eventually(lambda: metric(process.url, "batch_lines_count") > 5)
        assert eventually(lambda: not metric(process.url, "queue_work"))
        (tmp_path / "go").touch()
        assert eventually(lambda: not metric(process.url, "queue_lines"))
        assert metric(process.url, "batch_lines_count") < 20


def test_a_full_server_refuses_and_a_stopping_one_finishes(bundle, tmp_path):
    held = held_until(tmp_path / "go")
    with server(bundle, "--max-queue=8", setup=held) as process, ThreadPoolExecutor() as pool:
        accepted = pool.submit(ask, f"{process.url}/v1/generate", input=["Hi"] * 8, **SLOW)
        assert eventually(lambda: metric(process.url, "queue_lines"))
        assert ask(f"{process.url}/translate", q="Hi", target="zh")[0] == 429
        assert ask(f"{process.url}/v1/generate", input="Hi", stream=True)[0] == 429
        assert [ask(f"{process.url}/health/{kind}")[0] for kind in ("live", "ready")] == [200, 429]
        process.terminate()
        (tmp_path / "go").touch()
        status, answer = accepted.result()
        assert (status, [len(r["token_ids"]) for r in answer["results"]]) == (200, [1000] * 8)
        assert process.wait() == 0


def test_the_queue_counts_work_and_not_lines(bundle, tmp_path):
    held = held_until(tmp_path / "go")
    with server(bundle, "--max-queue=40", setup=held) as process, ThreadPoolExecutor() as pool:
        wide = pool.submit(generate, process, "Hi", beams=64, max_new_tokens=4)
        assert eventually(lambda: metric(process.url, "queue_work") == 30)  # three quarters
        assert generate(process, "Hi", beams=16)[0] == 429
        narrow = pool.submit(generate, process, "Hi", beams=8)
        assert eventually(lambda: metric(process.url, "queue_work") == 38)
        (tmp_path / "go").touch()
        assert [wide.result()[0], narrow.result()[0]] == [200, 200]


def test_reads_have_a_deadline(bundle):
    with (
        server(bundle, "--read-timeout=0.5") as process,
        connect(process.url) as silent,
        connect(process.url) as in_headers,
        connect(process.url) as in_body,
    ):
        in_headers.sendall(head("/translate", 99)[:30])
        in_body.sendall(head("/translate", 99) + b'{"q":')
        assert in_body.makefile("rb").read().startswith(b"HTTP/1.1 408")
        assert silent.recv(1) == in_headers.recv(1) == b""
        slower = generate(process, ["Hi"] * 8, beams=4, **SLOW["options"])  # decoding has none
        assert (slower[0], log_of(process)) == (200, "")


@pytest.mark.parametrize("route", ["/translate", "/v1/generate"])
def test_half_a_body_does_not_hold_up_shutdown(bundle, route):
    flags = "--read-timeout=999", "--shutdown-timeout=999"
    with server(bundle, *flags) as process, connect(process.url) as client:
        client.sendall(head(route, 99) + b'{"q":')
        assert ask(f"{process.url}/health/live")[0] == 200  # by now it has read the headers
        process.terminate()
        assert client.makefile("rb").read().startswith(b"HTTP/1.1 408")
        assert (process.wait(60), process.stdout.read()) == (0, "")


def test_shutdown_has_a_deadline(bundle):
    with server(bundle, "--shutdown-timeout=0.2") as process, ThreadPoolExecutor() as pool:
        endless = pool.submit(generate, process, SAMPLE * 3, beams=64, **SLOW["options"])
        assert eventually(lambda: metric(process.url, "queue_lines"))
        process.terminate()
        assert endless.result()[0] == 503
        assert process.wait(60) == 0
        assert "deadline has passed" in process.stdout.read()
