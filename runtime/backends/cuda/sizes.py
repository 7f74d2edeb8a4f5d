"""ONNX Runtime's CUDA kernels count elements in 32 bits. Past that, they corrupt memory in silence.

So a batch is checked before it runs. The engine retries one that is refused in halves.
"""

from seqport.bundle.manifest import Manifest
from seqport.errors import TooLarge

MOST_ELEMENTS = 2**31 - 1


def check_encoder(manifest: Manifest, rows: int, length: int) -> None:
    """Its largest tensor is a layer's output, or attention's scores."""
    widths = manifest.widths
    _check(rows * length * max(widths.activations, widths.heads * length))


def check_step(manifest: Manifest, hypotheses: int, longest: int) -> None:
    """`longest` is of the memory and the cache. The logits count too."""
    widths, vocabulary = manifest.widths, manifest.target_vocabulary.size
    _check(hypotheses * max(vocabulary, widths.activations, widths.heads * longest))


def check_state(rows: int, length: int, width: int) -> None:
    _check(rows * length * width)


def _check(elements: int) -> None:
    if elements > MOST_ELEMENTS:
        raise TooLarge(
            f"this needs a tensor of {elements:,} elements, more than CUDA's kernels can count; "
            "use a shorter source, fewer beams or tokens, or the CPU"
        )
