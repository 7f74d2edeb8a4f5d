"""T5Gemma and the discovered architectures from C, against Transformers' own `generate()`."""

import pytest

from seqport import Translator
from seqport.bundle.manifest import Manifest
from tests.support import bundles as altering
from tests.support.architectures import ARCHITECTURES, generated, some_sources
from tests.support.embedding import TOOL, from_c, run

pytestmark = pytest.mark.embed


def by_ids(bundle, sources, beams):
    lines = [" ".join(map(str, ids)) for ids in sources]
    outputs = from_c(bundle, lines, "--ids", "--beams", beams, "--max-new-tokens", 14)
    return [list(map(int, line.split())) for line in outputs]


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_tokens_are_those_of_generate(checkpoints, bundles, name):
    sources, special = some_sources(), Manifest.read(bundles(name)).special_ids
    for beams in 1, 4:
        search = {"num_beams": beams, "max_new_tokens": 14}
        expected = generated(checkpoints(name), sources, special, **search)
        assert by_ids(bundles(name), sources, beams) == expected


@pytest.mark.parametrize("precision", ["int8", "fp16"])
def test_t5gemma_is_as_from_python(bundles, precision):
    bundle, sources = bundles("t5gemma", precision), some_sources()
    results = Translator(bundle, "cpu").translate(sources, beams=3, max_new_tokens=14)
    assert by_ids(bundle, sources, 3) == [result.token_ids for result in results]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_sources_ngrams_are_banned(bundles, tiny_t5, tmp_path, size):
    bundle, sources = altering.copy(bundles("t5"), tmp_path), some_sources()
    for _ in range(2):  # so that each source holds what the model says for it
        sources = [[*a, *b] for a, b in zip(sources, by_ids(bundle, sources, 1), strict=True)]
    manifest, ban = Manifest.read(bundle), {"encoder_no_repeat_ngram_size": size}
    usual = by_ids(bundle, sources, 1)
    altering.reseal(bundle, manifest, search=manifest.search.replace(**ban))
    for beams in 1, 3:
        search = {"num_beams": beams, "max_new_tokens": 14} | ban
        expected = generated(tiny_t5, sources, manifest.special_ids, **search)
        assert by_ids(bundle, sources, beams) == expected != usual


def test_text_for_a_moses_tokenizer_is_refused(bundles):
    done = run(TOOL, bundles("fsmt"), text="Hello.")
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"ids" in done.stderr
