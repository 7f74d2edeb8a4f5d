"""What the user says about a checkpoint, where the checkpoint itself does not say it."""

from dataclasses import dataclass, fields
from typing import Literal

Markers = Literal["end", "both", "none"]


@dataclass(frozen=True, kw_only=True)
class Hints:
    prefix: str | None = None
    source_lang: str | None = None
    target_lang: str | None = None
    heads: int | None = None
    source_vocab: str | None = None
    target_vocab: str | None = None
    start_id: int | None = None
    end_id: int | None = None
    pad_id: int | None = None
    unknown_id: int | None = None
    source_markers: Markers | None = None
    norm_first: bool | None = None
    activation: Literal["relu", "gelu"] | None = None

    def flags_for_bare_weights(self) -> list[str]:
        """The flags given that only a checkpoint without a config has use for."""
        names = [f.name for f in fields(self) if getattr(self, f.name) is not None]
        general = "prefix", "source_lang", "target_lang"
        return [f"--{name.replace('_', '-')}" for name in names if name not in general]
