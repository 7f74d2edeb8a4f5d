"""The folder that `seqport train` writes: a reference checkpoint, and what its weights omit."""

from dataclasses import dataclass

FORMAT_VERSION = 1
SETTINGS = "seqport.json"
WEIGHTS = "model.safetensors"
SOURCE_VOCAB = "source.model"
TARGET_VOCAB = "target.model"


@dataclass(frozen=True)
class Settings:
    heads: int
    source_lang: str | None = None
    target_lang: str | None = None
