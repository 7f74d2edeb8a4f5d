"""Pegasus: norms first, with Marian's sinusoids."""

from seqport.model.importers import bart, marian
from seqport.model.importers.huggingface import Family

FAMILY = Family(
    lambda theirs: bart.common_config(theirs, norm_first=True, final_norm=True),
    marian.weights_with_waves,
    bart.text,
)
