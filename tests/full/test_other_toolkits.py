"""Models that eole and OpenNMT-py train here, through the example, against their own output."""

import collections
import json
import sys

import pytest
from sentencepiece import SentencePieceProcessor

from seqport import Translator
from tests.support import tiny
from tests.support.embedding import from_c, output
from tests.support.paths import ROOT, SAMPLE

pytestmark = pytest.mark.full

SOURCES = SAMPLE[:60]
TARGETS = [" ".join(reversed(line.upper().split())) for line in SOURCES]
LINES = [*SOURCES[:15], *SAMPLE[60:75]]
SIZES = {"hidden_size": 32, "heads": 4, "transformer_ff": 64}
TRAINING = {
    **{"train_steps": 300, "save_checkpoint_steps": 300, "batch_size": 30, "batch_type": "sents"},
    **{"optim": "adam", "learning_rate": 0.005, "decay_method": "none", "num_workers": 0},
    **{"bucket_size": 600, "dropout": [0.0], "attention_dropout": [0.0]},
}


def corpus(folder, has_pieces):
    """The toolkits number their tokens by frequency, and not as SentencePiece does."""
    settings, pieces = {"seed": 1}, {}
    for side, lines in ("src", SOURCES), ("tgt", TARGETS):
        (folder / side).write_text("".join(f"{line}\n" for line in lines))
        tokens = [line.split() for line in lines]
        if has_pieces:
            (model := folder / f"{side}.model").write_bytes(tiny.sentencepiece(lines, 120))
            tokens = SentencePieceProcessor(str(model)).encode(lines, out_type=str)
            pieces[f"{side}_subword_model"] = str(model)
        counts = collections.Counter(token for line in tokens for token in line).most_common()
        (folder / f"{side}.vocab").write_text("".join(f"{t}\t{n}\n" for t, n in counts))
        settings[f"{side}_vocab"] = f"{side}.vocab"
    settings["data"] = {"corpus": {"path_src": "src", "path_tgt": "tgt"}}
    return settings | {"transforms": ["sentencepiece"] * has_pieces + ["filtertoolong"]}, pieces


def eole(shared, pieces, positions):
    embeddings = {"word_vec_size": 32, "position_encoding_type": positions, "n_positions": 256}
    model = {"architecture": "transformer", "layers": 2, "embeddings": embeddings, **SIZES}
    training = {"model_path": "model", "compute_dtype": "fp32", **TRAINING}
    transforms = {"sentencepiece": pieces}
    return shared | {"model": model, "training": training, "transforms_configs": transforms}


def opennmt_py(shared, pieces, _):
    model = {"encoder_type": "transformer", "decoder_type": "transformer", "layers": 2}
    model |= {"word_vec_size": 32, "position_encoding": True, "self_attn_type": "scaled-dot"}
    return shared | pieces | model | SIZES | TRAINING | {"save_model": "model"}


@pytest.mark.parametrize(
    ("toolkit", "has_pieces", "positions"),
    [
        (eole, True, "SinusoidalInterleaved"),
        (eole, True, "Learned"),
        (opennmt_py, True, None),
        (opennmt_py, False, None),
    ],
)
def test_the_bundle_says_what_the_toolkit_says(cli, tmp_path, toolkit, has_pieces, positions):
    settings, name = toolkit(*corpus(tmp_path, has_pieces), positions), toolkit.__name__
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    (tmp_path / "lines.txt").write_text("".join(f"{line}\n" for line in LINES))
    script = ROOT / "tests/full/toolkits.py"
    output(sys.executable, script, name, "settings.json", "lines.txt", cwd=tmp_path)
    theirs = json.loads((tmp_path / "theirs.json").read_text())
    assert sum(map(str.__eq__, theirs, TARGETS)) >= 5, "it learned too little to test with"

    checkpoint = tmp_path / ("model" if toolkit is eole else "model_step_300.pt")
    builder, bundle = f"{ROOT}/examples/opennmt.py:{name}", tmp_path / "bundle"
    assert cli("export", checkpoint, "-o", bundle).refused(f"examples/opennmt.py:{name}")
    command = "-m", "seqport", "export", builder, "-o", bundle, "--max-new-tokens", 60
    output(sys.executable, *command, CHECKPOINT=checkpoint)
    assert [each.text for each in Translator(bundle).translate(LINES, raw=True)] == theirs
    assert from_c(bundle, LINES, "--raw") == theirs
