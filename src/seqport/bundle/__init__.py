"""The manifest, and reading and writing a bundle's files."""
