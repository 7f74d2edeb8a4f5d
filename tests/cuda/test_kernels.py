"""The CUDA kernels, emulated thread by thread, against their functions' bodies."""

import ctypes

import numpy as np
import pytest

from tests.support.cuda_kernels import (
    ATTENTIONS,
    LINEARS,
    NORMS,
    RANKINGS,
    assert_attends,
    assert_multiplies,
    assert_norms,
    assert_ranks,
    attention_operands,
    on_cuda,
    rank_operands,
)
from tests.support.double import double

pytestmark = pytest.mark.double


@pytest.fixture(autouse=True)
def _emulating():
    double().double_emulate(ctypes.CDLL("libemulator.so").emulate)
    yield
    double().double_emulate(None)


@pytest.mark.parametrize("case", ATTENTIONS, ids=str)
def test_attention(case):
    assert_attends(case)


@pytest.mark.parametrize("case", LINEARS, ids=str)
def test_linear(case):
    assert_multiplies(case)


@pytest.mark.parametrize("case", NORMS, ids=str)
def test_norm(case):
    assert_norms(case)


@pytest.mark.parametrize("case", RANKINGS, ids=str)
def test_rank(case):
    assert_ranks(case)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_logit_that_is_not_finite_reaches_the_normalizer(value):
    operands = rank_operands(rows=2, vocabulary=1504, k=2)
    operands["products"][1, 1200] = value
    *_, normalizer = on_cuda("HalfRank", operands)
    assert np.isfinite(normalizer).ravel().tolist() == [True, False]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bias": np.zeros((1, 1, 1, 7), "e")}, "bias does not fit"),
        ({"projected": np.zeros((2, 1, 40), "e")}, "queries do not fit"),
        ({"slots": np.zeros(1, np.int64)}, "queries do not fit"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(changes, cause):
    operands = attention_operands(rows=2, queries=1, length=8, heads=2, size=8, writes=True)
    with pytest.raises(Exception, match=cause):
        on_cuda("HalfAttention", operands | changes, heads=2)


@pytest.mark.parametrize("k", [0, 49])
def test_k_outside_the_vocabulary_is_refused(k):
    with pytest.raises(Exception, match="k must be from 1"):
        on_cuda("HalfRank", rank_operands(rows=1, vocabulary=48, k=k))
