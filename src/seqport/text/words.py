"""What a word is, also in scripts that put no spaces between words."""

from seqport.text.rules import compiled, expanded, pattern

IN_WORD = expanded("<inWord>")
# In an unspaced script, each character has to stand for a word. So does a mark of punctuation.
WORD = compiled(r"<inWord>+ | \S\p{M}*")
LETTER = pattern("letter")
