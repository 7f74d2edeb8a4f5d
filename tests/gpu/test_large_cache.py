"""A cache of more than 2 ** 31 elements, as NLLB's is under default batching. It takes 10 GB."""

import math

import pytest
import torch

from seqport.eval.parity import eager
from seqport.eval.parity.errors import TOLERANCES
from seqport.model import Config, CustomModel, Transformer
from seqport.model.importers import load_checkpoint
from seqport.options import ImportOptions
from seqport.pipeline import export
from seqport.runtime.backends.cuda import sizes
from seqport.runtime.backends.cuda.pool import Pool
from tests.support import tiny

pytestmark = pytest.mark.gpu

IDS = {"start_id": 1, "end_id": 2}


@pytest.mark.report("A cache too large for one kernel, fp16")
def test_a_large_cache_grows_intact(on_gpu, is_rehearsal, tmp_path, monkeypatch, record_property):
    heads, sentences = 64, 200
    if is_rehearsal:  # the same moves, in a 256th of the memory
        heads, sentences = 4, 12
        monkeypatch.setattr(sizes, "MOST_ELEMENTS", 2**23 - 1)
    torch.manual_seed(0)
    config = Config(300, 300, 32, heads, 64, 1, 3, head_size=128, max_positions=64, norm_first=True)
    module = tiny.randomize(Transformer(config))
    model = CustomModel(config, module.state_dict(), {}, module)
    export(model, tmp_path / "bundle", precision="fp16", device="cpu", **IDS)

    states, take = [], Pool.take
    monkeypatch.setattr(Pool, "take", lambda *a: states.append(take(*a)) or states[-1])
    sources = tiny.sources(sentences, 300)
    with on_gpu(tmp_path / "bundle") as translator:
        results = translator.translate(sources, beams=4, min_new_tokens=40, max_new_tokens=40)
        largest = max(math.prod(state.view.shape) for state in states)
        states.clear()
    assert largest > sizes.MOST_ELEMENTS

    oracle = load_checkpoint(model, ImportOptions(**IDS)).oracle
    lines = eager.score(oracle, sources, [result.token_ids for result in results])
    errors = [abs(r.score - e.log_probs[:, -1].mean()) for r, e in zip(results, lines, strict=True)]
    record_property("mean_error", float(max(errors)))
    assert max(errors) <= TOLERANCES["fp16"].mean_error
