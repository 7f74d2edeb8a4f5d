"""The gate on speed, against a clock that the test moves."""

from types import SimpleNamespace

import pytest

from seqport import Translator
from seqport.eval import compare, speed
from tests.support.paths import EXAMPLE, SAMPLE, SAMPLE_SET


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(speed, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    return clock


def test_a_load_that_grows_falls_on_both_sides(clock):
    order = []

    def side(name):
        def translate(lines):
            order.append(name)
            clock.now += len(order) + 100 * (len(order) == 6)

        return translate

    race = speed.race(side("o"), side("n"), SAMPLE, slower_rate=10)
    assert ("".join(order[2:8]), race.lines) == ("onnoon", 20)
    assert race.check(1.1).passed


@pytest.mark.parametrize(("limit", "passes"), [(1.2, False), (1.6, True)])
def test_a_slower_release_fails(bundle, clock, monkeypatch, limit, passes):
    def taking(seconds):
        translator = Translator(bundle, "cpu")
        translate = translator.translate

        def timed(*arguments, **keywords):
            clock.now += seconds
            return translate(*arguments, **keywords)

        monkeypatch.setattr(translator, "translate", timed)
        return translator

    found = compare(taking(2), taking(3), SAMPLE[:6], max_slowdown=limit)
    assert (found.passed, "1.50 times as long" in found.checks[-1].detail) == (passes, True)
    assert (found.old.lines_per_second, found.new.lines_per_second) == (3, 2)


def test_what_cannot_be_timed(cli, bundle):
    flags = *SAMPLE_SET, "--max-slowdown"
    assert cli("compare", EXAMPLE / "sample.ref1.zh", bundle, *flags, 2).refused("two bundles")
    for limit in 0.1, "nan":
        assert cli("compare", bundle, bundle, *flags, limit).refused("factor")
