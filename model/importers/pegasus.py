"""Pegasus: norms first, with Marian's sinusoids."""

from seqport.model.importers import bart, marian
from seqport.model.importers.huggingface import Family
from seqport.model.importers.tokenization import saved_text

FAMILY = Family(
    lambda theirs: bart.common_config(theirs, norm_first=True, final_norm=True),
    marian.weights_with_waves,
    saved_text,
)
