"""The settings of a training run. They live apart so that the command line needs no PyTorch."""

from dataclasses import dataclass, field, fields

from seqport.errors import SeqportError


@dataclass(frozen=True)
class Recipe:
    """The defaults suit some tens of thousands of short sentences, on a laptop's processor."""

    d_model: int = field(default=128, metadata={"help": "the model's width"})
    heads: int = field(default=4, metadata={"help": "attention heads"})
    d_ff: int = field(default=512, metadata={"help": "the feed-forward width"})
    layers: int = field(default=3, metadata={"help": "layers in each stack"})
    source_pieces: int = field(default=3000, metadata={"help": "the source vocabulary's size"})
    target_pieces: int = field(default=4000, metadata={"help": "the target vocabulary's size"})
    epochs: int = field(default=22, metadata={"help": "passes over the text"})
    batch_size: int = field(default=128, metadata={"help": "sentences a batch"})
    learning_rate: float = field(default=1.5e-3, metadata={"help": "AdamW's peak rate"})
    seed: int = field(default=1, metadata={"help": "for the weights, dropout and the order"})

    def __post_init__(self) -> None:
        for setting in fields(self):
            if setting.name != "seed" and not getattr(self, setting.name) > 0:
                raise SeqportError(f"{setting.name} must be positive")
