"""The checks as a server's clients and operators meet them: options, streams, metrics and load."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.serving import ask, eventually, metric, server

# Every sentence about coffee fails, however it is translated, and no other does.
DOUBTS_COFFEE = """
from seqport.text.checks import Checker, Faults
Checker.check = lambda _, source, output: Faults(["low_score"] if "coffee" in source else [], [])
"""
GOOD, DOUBTED = "I like tea.", "I like coffee."  # with no clause to divide, it gets one retry


def generate(process, text, **fields):
    return ask(f"{process.url}/v1/generate", input=text, **fields)


def events_of(process, text):
    _, stream = generate(process, text, stream=True)
    return [json.loads(event.removeprefix("data: ")) for event in stream.split("\n\n")[:-1]]


def counters(process):
    """Retries and each warning, for the model `en-zh`."""
    families = text_string_to_metric_families(ask(f"{process.url}/metrics")[1])
    return {
        sample.labels.get("code", "retries"): sample.value
        for family in families
        for sample in family.samples
        if sample.name in ("seqport_retries_total", "seqport_warnings_total")
        and sample.labels["model"] == "en-zh"
    }


@pytest.mark.parametrize(
    ("flag", "is_on"), [("--checks", True), ("--no-checks", False), ("--raw", False)]
)
def test_a_request_overrides_the_servers_default(bundle, flag, is_on):
    with server(bundle, flag, setup=DOUBTS_COFFEE) as process:

        def is_checked(**fields):
            [result] = generate(process, DOUBTED, **fields)[1]["results"]
            assert (result["warnings"], result["retries"]) in ((["low_score"], 1), ([], 0))
            return bool(result["warnings"])

        assert is_checked() == is_on
        assert is_checked(checks=True)
        assert not is_checked(checks=False)
        assert not is_checked(raw=True)
        assert generate(process, DOUBTED, raw=True, checks=True)[0] == 400


def test_a_stream_gives_its_warnings_in_the_result_and_its_tokens_keep_their_shape(bundle):
    with server(bundle, setup=DOUBTS_COFFEE) as process:
        *tokens, last = events_of(process, DOUBTED)
    assert (last["result"]["warnings"], last["result"]["retries"]) == (["low_score"], 0)
    assert {tuple(event["token"]) for event in tokens} == {("id", "text")}
    assert [event["token"]["id"] for event in tokens] == last["result"]["token_ids"]


def test_retries_and_warnings_are_counted_from_zero_on_every_route(bundle):
    with server(bundle, setup=DOUBTS_COFFEE) as process:
        zeros = counters(process)
        assert set(zeros.values()) == {0}
        assert zeros.keys() >= {
            *("retries", "low_score", "repetition", "length_mismatch", "number_changed"),
            *("not_translated", "empty_output", "divided", "truncated"),
        }
        ask(f"{process.url}/translate", q=[GOOD, DOUBTED], source="en", target="zh")
        assert counters(process) == zeros | {"retries": 1, "low_score": 1}
        generate(process, f"{DOUBTED} {DOUBTED}")
        assert counters(process) == zeros | {"retries": 3, "low_score": 2}
        events_of(process, DOUBTED)
        generate(process, GOOD, options={"max_new_tokens": 1})
        assert counters(process) == zeros | {"retries": 3, "low_score": 3, "truncated": 1}


def test_retries_fill_the_queue_and_their_own_request_still_finishes(bundle, tmp_path):
    """Eight sentences are admitted, and the six that fail come back with four beams each."""
    setup = f"""{DOUBTS_COFFEE}
import os, time
from seqport.runtime.search.beam import BeamSearch
step = BeamSearch.step
def held(search, state):
    while not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.005)
    return step(search, state)
BeamSearch.step = held
"""
    with server(bundle, "--max-queue=10", setup=setup) as process, ThreadPoolExecutor() as pool:
        try:
            admitted = pool.submit(generate, process, [DOUBTED] * 6 + [GOOD] * 2)
            assert eventually(lambda: metric(process.url, "queue_work") == 24)
            assert generate(process, GOOD)[0] == 429
            assert ask(f"{process.url}/health/ready")[0] == 429
        finally:
            (tmp_path / "go").touch()
        status, answer = admitted.result()
        assert (status, [r["retries"] for r in answer["results"]]) == (200, [1] * 6 + [0] * 2)
        assert metric(process.url, "queue_work") == 0
        assert generate(process, GOOD)[0] == 200
