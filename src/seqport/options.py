"""The options of a search, an import and a training run.

They are declared apart from the code that uses them, so that the command line needs no PyTorch.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from seqport.errors import SeqportError
from seqport.fields import setting, settings_of, validate

MAX_BEAMS = 64
VARIETY = "Several outputs, or random ones"
_BARE, _TORCH_NN = "For a bare state dict", "For torch.nn.Transformer weights"
_IF_TRANSLATING = "if the bundle translates"
_HUB = "For a Hugging Face checkpoint"
NOT_WITH_RAW = "split_sentences", "protect", "checks", "glossary", "markup"  # of `TextOptions`
# Export takes the languages as import options, and a prefix belongs to one call.
NOT_STORED = "source_lang", "target_lang", "target_prefix"  # of `SearchOptions`

Markers = Literal["end", "both", "none"]
Truncation = bool | Literal["end", "start", "middle"]  # the part that is cut; True is the end


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Each option means what it does in Transformers' generate()."""

    beams: int = setting(1, "1 is greedy.", at_least=1, at_most=MAX_BEAMS)
    max_new_tokens: int = setting(256, "The longest output, counting its end token.", at_least=1)
    min_new_tokens: int = setting(0, "The shortest output.", at_least=0)
    length_penalty: float = setting(
        1.0, "With beams, above 0 favours longer outputs.", at_least=-10, at_most=10
    )
    early_stopping: bool | Literal["never"] = setting(
        False, "Stop once every beam has finished a hypothesis."
    )
    # Beyond these bounds, a penalised score can overflow fp32.
    repetition_penalty: float = setting(
        1.0, "Above 1 discourages repeats.", at_least=1e-6, at_most=1e6
    )
    no_repeat_ngram_size: int = setting(0, "Ban repeated runs of this many tokens.", at_least=0)
    encoder_no_repeat_ngram_size: int = setting(
        0, "Ban runs of this many tokens that the source has.", at_least=0
    )
    forced_first_id: int | None = setting(None, "The first token of every output.", metavar="ID")
    forced_last_id: int | None = setting(
        None, "The token to force at the length limit.", metavar="ID"
    )
    suppressed_ids: tuple[int, ...] = setting((), "Tokens to ban.")
    suppressed_first_ids: tuple[int, ...] = setting((), "Tokens to ban at the first free step.")
    bad_words: tuple[tuple[int, ...], ...] = setting(
        (), "Sequences to ban; repeat the flag for each."
    )
    renormalize: bool = setting(False, "Make probabilities sum to 1 after bans and penalties.")
    n_best: int = setting(1, "Outputs for each input, up to the number of beams.", group=VARIETY)
    target_prefix: tuple[int, ...] | str = setting(
        (), "Every output begins with this, which is not scored."
    )
    sample: bool = setting(False, "Draw each token at random.", group=VARIETY)
    temperature: float = setting(1.0, "Above 1 makes draws more varied.", group=VARIETY, above=0)
    top_k: int = setting(50, "Draw among this many tokens; 0 is all.", group=VARIETY, at_least=0)
    top_p: float = setting(
        1.0,
        "Draw among the tokens that hold this much probability.",
        group=VARIETY,
        above=0,
        at_most=1,
    )
    seed: int | None = setting(None, "Makes the draws repeatable.", group=VARIETY, at_least=0)
    source_lang: str | None = setting(None, "For a multilingual bundle.", metavar="L")
    target_lang: str | None = setting(None, "For a multilingual bundle.", metavar="L")

    def __post_init__(self) -> None:
        validate(self)
        for name, holds, rule in (
            ("bad_words", all(self.bad_words), "lists of one id or more"),
            ("n_best", 1 <= self.n_best <= self.beams, "from 1 to the number of beams"),
            ("beams", self.beams == 1 or not self.sample, "1 for sampling"),
        ):
            if not holds:
                raise SeqportError(f"{name} must be {rule}, not {getattr(self, name)}")

    def replace(self, **changes: Any) -> "SearchOptions":
        if unknown := changes.keys() - settings_of(SearchOptions).keys():
            raise SeqportError(f"unknown search option: {', '.join(sorted(unknown))}")
        return dataclasses.replace(self, **changes) if changes else self

    def deterministic(self, **changes: Any) -> "SearchOptions":
        """Return these options without sampling or an n-best list."""
        return self.replace(sample=False, n_best=1, **changes)

    @property
    def notable(self) -> dict[str, Any]:
        """The beams, the limit, and each other option that is not at its default."""
        usual = vars(SearchOptions()) | {"beams": None, "max_new_tokens": None}
        return {name: value for name, value in vars(self).items() if value != usual[name]}

    def describe(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in self.notable.items())

    @property
    def opening(self) -> tuple[int, ...]:
        """The ids that precede the generated ones: the prefix, after any forced first id."""
        prefix = () if isinstance(self.target_prefix, str) else self.target_prefix
        return (
            (self.forced_first_id, *prefix)
            if prefix and self.forced_first_id is not None
            else prefix
        )

    @property
    def named_ids(self) -> list[int]:
        forced = [i for i in (self.forced_first_id, self.forced_last_id) if i is not None]
        in_words = [i for word in self.bad_words for i in word]
        return [*forced, *self.suppressed_ids, *self.suppressed_first_ids, *in_words, *self.opening]


@dataclass(frozen=True, kw_only=True)
class TextOptions:
    """What is done to a segment before the model sees it, and to its translation afterwards."""

    raw: bool = setting(False, "Give the model each line as it is, and show just what it writes.")
    split_sentences: bool | None = setting(
        None, "Translate each sentence apart, and keep the layout.", default_text=_IF_TRANSLATING
    )
    protect: bool | tuple[str, ...] | None = setting(
        None, "Also copy what matches this; repeat it for several.", metavar="REGEX"
    )
    checks: bool | None = setting(
        None, "Flag a doubtful sentence, after trying it again.", default_text=_IF_TRANSLATING
    )
    glossary: Any = setting(None, "Required translations, in two columns.", metavar="FILE")
    markup: Literal["html", "xml"] | None = setting(None, "Put tags back around the right words.")
    alignment: bool = setting(False, "Give pairs of character spans, source and target.")
    truncate: Truncation = setting(
        False, "Cut a source that is over the limit, at its end unless told where, and flag it."
    )
    keep_special_tokens: bool = setting(False, "Show added special tokens in the output.")
    from_strangers: bool = False  # then a token such as <formal> is text like any other

    def __post_init__(self) -> None:
        validate(self)
        if self.raw and (asked := [name for name in NOT_WITH_RAW if getattr(self, name)]):
            raise SeqportError(f"raw cannot be used with {asked[0]}")
        if self.markup and self.alignment:
            raise SeqportError("alignment is for plain text, and cannot be used with markup")


def _special_id(help: str) -> Any:
    return setting(None, help, metavar="ID", group=_BARE, default_text="the vocabulary's")


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What the user says about a checkpoint, where the checkpoint itself does not say it."""

    prefix: str | None = setting(None, "Put before every source, such as T5's task.")
    source_lang: str | None = setting(None, "The source's language code.", metavar="L")
    target_lang: str | None = setting(None, "The target's language code.", metavar="L")
    revision: str | None = setting(None, "MODEL's branch, tag or commit.", metavar="R", group=_HUB)
    adapter: str | None = setting(None, "A PEFT adapter to merge.", metavar="FOLDER", group=_HUB)
    tokenizer: str | None = setting(
        None, "Take the tokenizer from this folder or id.", metavar="MODEL", group=_HUB
    )
    heads: int | None = setting(None, "Attention heads, which weights do not tell.", group=_BARE)
    source_vocab: str | None = setting(
        None, "A SentencePiece model, tokenizer.json or word list.", metavar="FILE", group=_BARE
    )
    target_vocab: str | None = setting(
        None, "Likewise. Without one, the bundle works in ids.", metavar="FILE", group=_BARE
    )
    start_id: int | None = _special_id("The decoder's first input.")
    end_id: int | None = _special_id("Ends an output.")
    pad_id: int | None = _special_id("Masked in a source.")
    unknown_id: int | None = _special_id("Stands for text that the vocabulary lacks.")
    source_markers: Markers | None = setting(
        None, "The start and end ids around a source.", group=_BARE, default_text="end"
    )
    norm_first: bool | None = setting(None, "As given to its constructor.", group=_TORCH_NN)
    activation: Literal["relu", "gelu"] | None = setting(
        None, "As given to its constructor.", group=_TORCH_NN
    )

    def refuse_misplaced(self, subject: object, has_config: bool) -> None:
        """Refuse the flags that are for the other kind of checkpoint."""
        declared = settings_of(ImportOptions).values()
        others = (s for s in declared if s.group and (s.group == _HUB) != has_config)
        if flags := [s.flag for s in others if getattr(self, s.name) is not None]:
            kind = "has a config of its own" if has_config else "is not in Hugging Face's layout"
            raise SeqportError(f"{subject} {kind}, so drop {', '.join(flags)}")


@dataclass(frozen=True)
class Recipe:
    """A training run. The defaults suit some tens of thousands of short sentences, on a CPU."""

    d_model: int = setting(128, "The model's width.", above=0)
    heads: int = setting(4, "Attention heads.", above=0)
    d_ff: int = setting(512, "The feed-forward width.", above=0)
    layers: int = setting(3, "Layers in each stack.", above=0)
    source_pieces: int = setting(3000, "The source vocabulary's size.", above=0)
    target_pieces: int = setting(4000, "The target vocabulary's size.", above=0)
    epochs: int = setting(22, "Passes over the text.", above=0)
    batch_size: int = setting(128, "Sentences in a batch.", above=0)
    learning_rate: float = setting(1.5e-3, "AdamW's peak rate.", above=0)
    seed: int = setting(1, "For the weights, dropout and the order.")

    def __post_init__(self) -> None:
        validate(self)
