"""Teacher-force one sentence without I/O binding, and return every output of both graphs.

Export and the gate use this to look inside graphs to which they have added outputs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqport.arrays import Ids, pad
from seqport.runtime.backends.graphs import Graphs
from seqport.runtime.backends.sessions import Session

Tensors = dict[str, NDArray[Any]]


def run_unbound(
    graphs: Graphs,
    source: Ids,
    inputs: Ids,
    pad_id: int | None,
    width: int | None = None,
    options: Any = None,
    wanted: Ids = (0,),
) -> Iterator[Tensors]:
    """Yield the encoder's outputs, then the decoder's for each of `inputs`."""
    ids, mask = pad([source], pad_id, width)
    encoded = _run(graphs.encoder, {"source_ids": ids, "source_mask": mask}, options)
    yield encoded
    feed = {"source_mask": mask, "k": np.array([1]), "wanted_ids": np.array([wanted])}
    feed |= {name: encoded[name] for name in graphs.memory_names}
    empty = np.zeros(graphs.state_shape(1, len(inputs)), graphs.dtype)
    feed |= zip(graphs.cache_names, graphs.unstack(empty), strict=True)
    for position, token in enumerate(inputs):
        feed["tokens"] = np.array([[token]])
        feed["positions"] = feed["slots"] = np.array([position])
        feed["target_mask"] = np.arange(len(inputs))[None, None] <= position
        decoded = _run(graphs.decoder, feed, options)
        feed |= {name: decoded[f"next_{name}"] for name in graphs.cache_names}
        yield decoded


def _run(session: Session, feed: Tensors, options: Any) -> Tensors:
    names = [output.name for output in session.get_outputs()]
    taken = {each.name: feed[each.name] for each in session.get_inputs()}
    return dict(zip(names, session.run(names, taken, options), strict=True))
