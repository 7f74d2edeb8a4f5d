"""What a decoding step needs from a device: sessions, buffers and the KV cache."""
