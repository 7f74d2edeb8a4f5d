"""Calls that share the C library's batches, under the address and thread sanitizers."""

import pytest

from tests.support.embedding import output
from tests.support.paths import ROOT

pytestmark = [
    pytest.mark.embed,
    pytest.mark.parametrize("build", ["embed-sanitized", "embed-threads"]),
]


def sanitized(build, program, *arguments):
    """ThreadSanitizer cannot lay out its memory if addresses are as random as Linux now allows."""
    return output("setarch", "--addr-no-randomize", ROOT / "build" / build / program, *arguments)


def test_calls_that_report_by_callback(build, bundles):
    assert sanitized(build, "submitting", bundles("en-zh", "int8")) == "every callback came\n"


def test_mixed_options_and_languages_get_exactly_what_they_get_alone(build, bundles):
    said = sanitized(build, "mixed_calls", bundles("m2m100", "int8"), 1, 0, "de", "fr", "zh")
    assert said == "each call got its own\n"


def test_stock_operators_change_only_a_scores_last_bits(build, bundle):
    assert sanitized(build, "mixed_calls", bundle, 2, 1e-5) == "each call got its own\n"


@pytest.mark.full
def test_t5_small_gets_what_it_gets_alone(build, bundles, monkeypatch):
    """Under AddressSanitizer the kernels would take too long on it, so stock operators run."""
    tolerance = 0
    if build == "embed-sanitized":
        monkeypatch.setenv("SEQPORT_KERNELS", "off")
        tolerance = 1e-5
    said = sanitized(build, "mixed_calls", bundles("t5-small", "int8"), 3, tolerance)
    assert said == "each call got its own\n"
