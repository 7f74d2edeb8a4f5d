"""Decoding in host memory."""
