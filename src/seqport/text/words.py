"""What a word is, also in scripts that put no spaces between words."""

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# \p{No} holds ½ and ⁶. In an unspaced script, each character has to stand for a word.
IN_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]"
WORD = regex.compile(rf"(?V1){IN_WORD}+|\S\p{{M}}*")  # or a mark of punctuation
LETTER = regex.compile(r"\p{L}")
