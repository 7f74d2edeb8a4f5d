"""`generate.onnx`: the encoder and the whole search, as one call."""
