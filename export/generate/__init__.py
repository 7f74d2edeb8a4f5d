"""`generate.onnx` and `generate_by_row.onnx`: the encoder and the whole search, as one call."""
