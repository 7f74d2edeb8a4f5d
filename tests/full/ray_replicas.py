"""Run by test_ray.py, inside a network namespace that has nothing but loopback."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ray
from ray import serve

from seqport import Translator
from seqport.serve.ray import build
from tests.support.paths import SAMPLE
from tests.support.serving import ask

bundle = sys.argv[1]
expected = [
    (200, {"translatedText": r.text} | ({"warnings": [*r.all_warnings]} if r.all_warnings else {}))
    for r in Translator(bundle, "cpu").translate(SAMPLE)
]


def translations():
    with ThreadPoolExecutor(16) as pool:
        return list(
            pool.map(
                lambda q: ask("http://127.0.0.1:8000/translate", q=q, source="en", target="zh"),
                SAMPLE,
            )
        )


def replicas():
    actors = ray.util.list_named_actors(all_namespaces=True)
    return [actor for actor in actors if actor["name"].startswith("SERVE_REPLICA")]


ray.init(address="local", num_cpus=3, include_dashboard=False, object_store_memory=2**27)
try:
    serve.run(build({"bundles": bundle, "min_replicas": 2, "max_replicas": 2, "threads": 1}))
    assert translations() == expected
    first, second = replicas()
    # Each replica has its own counters, and answers to /metrics come from either.
    counts = {
        ask("http://127.0.0.1:8000/metrics")[1].split("process_start_time_seconds")[-1][:24]: None
        for _ in range(40)
    }
    assert len(counts) == 2, counts
    ray.kill(ray.get_actor(**first))
    time.sleep(1)
    assert translations() == expected
    print("served before and after")
finally:
    serve.shutdown()
    ray.shutdown()
