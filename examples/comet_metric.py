"""COMET as a metric of the gate, on a scale of 100. It needs `pip install unbabel-comet`.

seqport compare OLD NEW --tsv test.tsv --metric-command "comet=python examples/comet_metric.py"
"""

import contextlib
import sys
from pathlib import Path

from comet import download_model, load_from_checkpoint


def main(source: str, output: str, reference: str, *other_references: str) -> None:
    columns = (
        Path(f).read_text(encoding="utf-8").splitlines() for f in (source, output, reference)
    )
    rows = [{"src": src, "mt": mt, "ref": ref} for src, mt, ref in zip(*columns, strict=True)]
    with contextlib.redirect_stdout(sys.stderr):  # standard output is for the scores alone
        model = load_from_checkpoint(download_model("Unbabel/wmt22-comet-da"))
        scores = model.predict(rows, batch_size=16, gpus=0).scores
    for score in scores:
        print(100 * score)


if __name__ == "__main__":
    main(*sys.argv[1:])
