"""The eager Transformer, the importers that fill it from checkpoints, and its trainer."""

from seqport.model.config import Config
from seqport.model.importers.custom import CustomModel
from seqport.model.transformer import Transformer, make_model
from seqport.model.vocabularies import TokenList

__all__ = ["Config", "CustomModel", "TokenList", "Transformer", "make_model"]
