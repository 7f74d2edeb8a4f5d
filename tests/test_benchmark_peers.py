"""A peer that computed something else would make the comparison worthless."""

import pytest

from benchmarks import reference_peers
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from tests.support.paths import EXAMPLE, SAMPLE


@pytest.mark.parametrize("peer", ["loop", "ctranslate2"])
def test_a_peer_gives_our_tokens(translator, tmp_path, peer):
    checkpoint = load_checkpoint(str(EXAMPLE), ImportOptions())
    eager = checkpoint.model, checkpoint.special_ids, "cpu"
    if peer == "loop":
        decode = reference_peers.PlainLoop(*eager)
    else:
        pytest.importorskip("ctranslate2")
        decode = reference_peers.ctranslate2_translate(*eager, tmp_path)
    sources = [translator.codec.encode(line).ids for line in SAMPLE[:8]]
    for beams in 1, 4:
        ours = translator.translate(sources, beams=beams, min_new_tokens=6, max_new_tokens=6)
        assert decode(sources, beams, 6) == [result.token_ids for result in ours]
