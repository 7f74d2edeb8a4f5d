import numpy as np

from seqport.arrays import pad


def generate(session, sources, pad_id, **search):
    """Each source's ids and score, from `generate.onnx`."""
    ids, mask = pad(sources, pad_id)
    feed = {"source_ids": ids, "source_mask": mask} | {
        name: np.array([n]) for name, n in search.items()
    }
    tokens, lengths, scores = session.run(None, feed)
    return [row[:n].tolist() for row, n in zip(tokens, lengths, strict=True)], scores.tolist()
