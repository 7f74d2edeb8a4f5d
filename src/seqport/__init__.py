"""Export an encoder-decoder Transformer to ONNX, decode with it, and prove it unchanged."""

from seqport.errors import CheckFailed, SegmentError, SeqportError
from seqport.options import SearchOptions
from seqport.runtime import Result, Score, Token, Translator
from seqport.text.glossary import Glossary

__all__ = [
    "CheckFailed",
    "Glossary",
    "Result",
    "Score",
    "SearchOptions",
    "SegmentError",
    "SeqportError",
    "Token",
    "Translator",
]
__version__ = "0.1.0"
