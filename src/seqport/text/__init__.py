"""Text on its way to ids and back: lines, language codes, tokenizers and the codec."""
