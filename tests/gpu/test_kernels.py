"""The CUDA kernels on a real GPU, against their functions' bodies on the CPU."""

import importlib.util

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
)

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.report("The CUDA kernels, each alone"),
    pytest.mark.skipif(
        not importlib.util.find_spec("seqport_kernels"), reason="needs the kernels: make kernels"
    ),
]
LARGE_ATTENTION = {"rows": 64, "queries": 4, "length": 512, "heads": 16, "size": 64, "writes": True}
LARGE_RANKINGS = [{"rows": 40, "vocabulary": 256208, "k": k} for k in (8, 64)]
WHOLE_VOCABULARY = {"rows": 4, "vocabulary": 58104, "k": 58104}


@pytest.fixture(autouse=True)
def _needs_a_gpu(is_rehearsal):
    if is_rehearsal:
        pytest.skip("the CPU provider cannot run them; make test-cuda emulates them")


@pytest.mark.parametrize("case", [*ATTENTIONS, LARGE_ATTENTION], ids=str)
def test_attention(case):
    assert_attends(case)


@pytest.mark.parametrize("case", LINEARS, ids=str)
def test_linear(case):
    assert_multiplies(case)


@pytest.mark.parametrize("case", NORMS, ids=str)
def test_norm(case):
    assert_norms(case)


@pytest.mark.parametrize("case", [*RANKINGS, *LARGE_RANKINGS, WHOLE_VOCABULARY], ids=str)
def test_rank(case):
    assert_ranks(case)
