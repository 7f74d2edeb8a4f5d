"""The screened `Rank` kernel, against products in NumPy."""

import ctypes

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from seqport.export.int8.functions import in_panels
from seqport.export.int8.screen import Screen, is_screened, screened
from tests.kernels.test_operators import FLOAT, INT64, model_of, normal, run_here

pytestmark = pytest.mark.kernels

INPUTS, VOCABULARY, ROWS = 256, 9001, 19
REFUSALS = Fail, InvalidArgument, RuntimeException


class Generator:
    """Weights and inputs with means of their own. The inputs are integers, so none is rounded."""

    def __init__(self, vocabulary=VOCABULARY, inputs=INPUTS):
        rng = np.random.default_rng(0)
        weight = normal(rng, inputs, vocabulary, scale=15) + normal(rng, inputs, 1, scale=5)
        self.weight = np.rint(weight).clip(-64, 64).astype(np.int8)
        self.scales = (rng.uniform(0.8, 1.2, vocabulary) / 450 / inputs**0.5).astype("f")
        self.bias = normal(rng, vocabulary, scale=0.3)
        x = normal(rng, 2 * ROWS, inputs, scale=30) + normal(rng, inputs, scale=15)
        x[:, 0] = 127  # which makes each row's scale 1
        self.x, samples = np.split(np.rint(x).clip(-127, 127), 2)
        self.matrix, self.screen = screened(self.weight, self.scales, samples)

    def logits(self, x):
        return x.astype(float) @ self.weight * self.scales + self.bias

    def rank(self, x, k, wanted=None, kernels=True, cap=0.0, **changes):
        from seqport_kernels import LIBRARY

        wanted = np.zeros((len(x), 0), np.int64) if wanted is None else wanted
        feed = {"x": x, "k": np.array([k]), "wanted_ids": wanted}
        operands = {"x": x, "weight": self.matrix, "scales": self.scales, "bias": self.bias}
        operands |= {"gain": None, "shift": None} | feed | self.screen._asdict() | changes
        attributes = {"norm": "none", "epsilon": 0.0, "rounding": "rows", "cap": cap}
        attributes |= {"activation": "none", "gated": 0, "rotation": 0}
        attributes |= {"inputs": x.shape[1], "vocabulary": len(self.scales)}
        model = model_of("Rank", operands, feed, (INT64, FLOAT, FLOAT, FLOAT), **attributes)
        return run_here(model, feed, LIBRARY if kernels else None)


@pytest.fixture(scope="module")
def generator():
    return Generator()


def normalizers_of(logits):
    return np.logaddexp.reduce(logits, axis=1, keepdims=True)


def assert_exact(outputs, logits):
    ids, top, _, normalizers = outputs
    np.testing.assert_allclose(top, -np.sort(-logits)[:, : ids.shape[1]], atol=1e-4)
    np.testing.assert_allclose(top, np.take_along_axis(logits, ids, 1), atol=1e-4)
    np.testing.assert_allclose(normalizers, normalizers_of(logits), atol=1e-4)


def test_only_large_generators_are_screened():
    assert is_screened(512, 32128)
    assert is_screened(1024, 256206)
    assert not any(is_screened(*size) for size in [(512, 4000), (64, 32128), (520, 32128)])


def test_the_body_is_the_exact_product(generator):
    assert_exact(generator.rank(generator.x, 300, kernels=False), generator.logits(generator.x))


def test_the_whole_vocabulary_is_not_screened(generator):
    assert_exact(generator.rank(generator.x, VOCABULARY), generator.logits(generator.x))


def test_a_vocabulary_smaller_than_the_candidates_is_exact():
    small = Generator(vocabulary=131, inputs=32)
    assert_exact(small.rank(small.x, 100), small.logits(small.x))


@pytest.mark.parametrize("sign", [1, -1], ids=["like the samples", "unlike them"])
def test_the_best_ids_and_the_normalizer(generator, sign):
    """These logits are flat, so most of the normalizer is estimated."""
    logits = generator.logits(x := sign * generator.x)
    ids, top, _, normalizers = generator.rank(x, 4)
    np.testing.assert_array_equal(ids, np.argsort(-logits)[:, :4])
    np.testing.assert_allclose(top, np.take_along_axis(logits, ids, 1), atol=1e-4)
    errors = normalizers - normalizers_of(logits)
    assert 1e-4 < np.abs(errors).max() < 0.025
    assert abs(errors.mean()) < 0.005


@pytest.mark.parametrize("cap", [3.0, 30.0])
def test_capped_logits(generator, cap):
    logits, wanted = cap * np.tanh(generator.logits(generator.x) / cap), np.full((ROWS, 1), 7)
    assert_exact(generator.rank(generator.x, 4, kernels=False, cap=cap), logits)
    assert_exact(generator.rank(generator.x, VOCABULARY, cap=cap), logits)
    ids, top, found, normalizers = generator.rank(generator.x, 4, wanted, cap=cap)
    np.testing.assert_array_equal(ids, np.argsort(-logits)[:, :4])
    np.testing.assert_allclose(top, np.take_along_axis(logits, ids, 1), atol=1e-4)
    np.testing.assert_allclose(found, logits[:, 7:8], atol=1e-4)
    np.testing.assert_allclose(normalizers, normalizers_of(logits), atol=0.025)


def test_wanted_ids_are_exact(generator):
    wanted = np.random.default_rng(0).integers(VOCABULARY, size=(ROWS, 7))
    expected = np.take_along_axis(generator.logits(generator.x), wanted, 1)
    np.testing.assert_allclose(generator.rank(generator.x, 1, wanted)[2], expected, atol=1e-4)


@pytest.mark.parametrize("is_useless", [False, True])
def test_the_first_ranks_do_not_depend_on_k(generator, is_useless):
    """A useless screen misses most of the best ids, which later rounds then find."""
    codes = generator.screen.codes[::-1].copy() if is_useless else generator.screen.codes
    ids, top, _, normalizers = generator.rank(generator.x, VOCABULARY - 1, codes=codes)
    assert (np.diff(np.sort(ids)) > 0).all()
    assert (np.diff(top) <= 0).all()
    for k in 1, 17, 64, 65, 256, 300, 1025:
        fewer = generator.rank(generator.x, k, codes=codes)
        np.testing.assert_array_equal(fewer[0], ids[:, :k])
        np.testing.assert_array_equal(fewer[1], top[:, :k])
        np.testing.assert_array_equal(fewer[3], normalizers)


def test_a_large_k_finds_nearly_all_of_the_best(generator):
    best = np.argsort(-generator.logits(generator.x))[:, :1000]
    for found, expected in zip(generator.rank(generator.x, 1000)[0], best, strict=True):
        assert np.isin(expected, found).mean() > 0.99


@pytest.mark.parametrize("k", [8, VOCABULARY])
def test_a_row_does_not_depend_on_its_batch_or_the_threads(generator, k):
    from seqport_kernels import LIBRARY

    use_threads = ctypes.CDLL(str(LIBRARY)).seqport_kernels_use_threads
    try:
        use_threads(3)
        together = generator.rank(generator.x, k)
    finally:
        use_threads(1)
    for rows in slice(0, 1), slice(5, 7), slice(12, 19):
        for alone, among in zip(generator.rank(generator.x[rows], k), together, strict=True):
            np.testing.assert_array_equal(alone, among[rows])


def test_a_row_of_zeros_ranks_the_bias(generator):
    x = np.zeros((1, INPUTS), "f")
    assert_exact(generator.rank(x, 70), generator.logits(x))


def test_a_row_that_is_not_finite_spoils_only_itself(generator):
    x = generator.x[:2].copy()
    x[0, 3] = np.inf
    normalizers = generator.rank(x, 300)[3]
    assert np.isfinite(normalizers).tolist() == [[False], [True]]


@pytest.mark.parametrize("name", Screen._fields[1:])
@pytest.mark.parametrize("value", [np.nan, np.inf, 0])
def test_a_screen_of_any_values_gives_ids_of_the_vocabulary(generator, name, value):
    spoilt = np.full_like(getattr(generator.screen, name), value)
    ids = generator.rank(generator.x[:2], 300, **{name: spoilt})[0]
    assert ((ids >= 0) & (ids < VOCABULARY)).all()


@pytest.mark.parametrize("name", Screen._fields)
def test_a_screen_of_another_shape_is_refused(generator, name):
    shorter = getattr(generator.screen, name)[..., 1:].copy()
    with pytest.raises(REFUSALS, match="the screen does not fit"):
        generator.rank(generator.x, 1, **{name: shorter})


def test_an_incomplete_screen_is_refused(generator):
    with pytest.raises(REFUSALS, match="the screen does not fit"):
        generator.rank(generator.x, 1, means=None)


def test_a_screen_with_panels_is_refused(generator):
    with pytest.raises(REFUSALS, match="do not fit"):
        generator.rank(generator.x, 1, weight=in_panels(generator.weight))
