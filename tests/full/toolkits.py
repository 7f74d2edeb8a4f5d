"""Trains a small model with eole or OpenNMT-py, and prints that toolkit's own translations.

python toolkits.py eole|opennmt_py SETTINGS.json LINES.txt
"""

import argparse
import json
import sys
from pathlib import Path

import torch


def eole(settings, lines):
    from eole.bin.run.train import train
    from eole.config.run import PredictConfig, TrainConfig
    from eole.inference_engine import InferenceEnginePY

    train(TrainConfig(**json.loads(settings.read_text())))
    search = {"beam_size": 1, "max_length": 60, "max_length_ratio": 0, "batch_size": 1}
    config = PredictConfig(model_path=str(Path("model").resolve()), src="", **search)
    _, _, best = InferenceEnginePY(config).infer_list(lines.read_text().splitlines())
    return [first for first, *_ in best]


def opennmt_py(settings, lines):
    from onmt.bin import train, translate

    torch.serialization.add_safe_globals([argparse.Namespace])
    sys.argv[1:] = "--config", str(settings)
    train.main()
    given = json.loads(settings.read_text())
    flags = {name: given[name] for name in given if "subword" in name}
    flags |= {"transforms": "sentencepiece"} if flags else {}
    flags |= {"model": next(Path().glob("model_step_*.pt")), "src": lines, "output": "theirs.txt"}
    flags |= {"beam_size": 1, "max_length": 60, "max_length_ratio": 0, "batch_size": 1}
    sys.argv[1:] = (f"--{name}={value}" for name, value in flags.items())
    translate.main()
    return Path("theirs.txt").read_text().splitlines()


if __name__ == "__main__":
    toolkit, *paths = sys.argv[1:]
    Path("theirs.json").write_text(json.dumps(globals()[toolkit](*map(Path, paths))))
