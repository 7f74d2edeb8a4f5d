"""Bundles whose tensors have the shapes of large models', and whose weights are small.

Only the width of the residual stream and the encoder's depth are cut. Neither sets the size of a
batch's largest tensors.
"""

from unittest import mock

from seqport import pipeline
from seqport.bundle.manifest import Manifest
from seqport.eval.parity import probes
from seqport.model import Config, CustomModel, Transformer
from seqport.verification import Verifier

T5 = {"positions": "relative", "norm": "rms", "norm_first": True, "gated": True}
# vocabulary, heads, head size, feed-forward width, decoder layers, and the rest of the config
SHAPES = {
    "opus-mt": (58101, 8, 64, 2048, 6, {}),
    "nllb-600m": (256206, 16, 64, 4096, 12, {"norm_first": True}),
    "nllb-3.3b": (256206, 16, 128, 8192, 24, {"norm_first": True}),
    "madlad-3b": (256000, 16, 128, 8192, 32, T5),
}


def export_shape(name, folder):
    """It is not verified, since the double that runs it computes nothing."""
    vocabulary, heads, size, hidden, layers, rest = SHAPES[name]
    config = Config(vocabulary, vocabulary, 8, heads, hidden, 1, layers, size, **rest)
    module = Transformer(config).eval()

    def unverified(self, staged, tolerance=None):
        return pipeline.Exported(Manifest.read(staged), {}, ("", ""))

    with mock.patch.object(Verifier, "verify", unverified), mock.patch.object(probes, "_STEPS", 2):
        model = CustomModel(config, module.state_dict(), {}, module)
        pipeline.export(model, folder / name, precision="fp16", device="cpu", start_id=1, end_id=2)
    return folder / name
