"""From the eager Transformer to ONNX graphs."""
