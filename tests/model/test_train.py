import random

import pytest

from seqport import Translator

DIGITS = dict(zip(("one", "two", "three", "four", "five"), "一二三四五", strict=True))
RECIPE = ("--d-model", 32, "--d-ff", 64, "--layers", 1, "--batch-size", 32, "--learning-rate", 0.01)


@pytest.fixture
def corpus(tmp_path):
    rng = random.Random(0)
    rows = [rng.sample(list(DIGITS), 2) for _ in range(320)]
    (tmp_path / "en").write_text("".join(" ".join(row) + "\n" for row in rows))
    (tmp_path / "zh").write_bytes("".join(f"{DIGITS[a]}，{DIGITS[b]}\n" for a, b in rows).encode())
    return "--source", tmp_path / "en", "--target", tmp_path / "zh"


@pytest.mark.exhaustive
def test_a_trained_model_exports_and_has_learnt_its_text(cli, corpus, tmp_path):
    assert cli("train", *corpus, "-o", tmp_path / "model", *RECIPE).status == 0
    assert cli("export", tmp_path / "model", "-o", tmp_path / "bundle").status == 0
    results = Translator(tmp_path / "bundle").translate(["two five", "four one"])
    assert [result.text for result in results] == ["二，五", "四，一"]


def test_bad_input_is_refused_before_training(cli, corpus, tmp_path):
    train = "train", *corpus, "-o"
    assert cli(*train, tmp_path).refused("already exists")
    assert cli(*train, tmp_path / "model", "--epochs", 0).refused("epochs")
    assert cli(*train, tmp_path / "model", "--source-pieces", 5).refused("cannot learn 5 pieces")
    (tmp_path / "zh").write_text("x\n")
    assert cli(*train, tmp_path / "model").refused("1 lines", "320")
    assert not (tmp_path / "model").exists()
