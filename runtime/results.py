"""What a translator returns."""

from dataclasses import dataclass

from seqport.text.rules import RULES

Span = tuple[int, int]  # of characters, as in a slice

WARNINGS: dict[str, str] = RULES["warnings"]  # what each code means
ALL_WARNINGS = (*WARNINGS, "truncated")  # what `Result.all_warnings` may hold


@dataclass(frozen=True)
class Result:
    text: str
    token_ids: list[int]  # without the start and end ids
    score: float  # the sum of log-probabilities, over length ** length_penalty
    truncated: bool = False  # the output met the length limit, or the source was cut
    source_truncated: bool = False
    divided: bool = False  # a sentence was over the limit, and was translated in parts
    alternatives: tuple["Result", ...] = ()  # the rest of an n-best list, best first
    warnings: tuple[str, ...] = ()  # the keys of `WARNINGS`
    retries: int = 0  # how often its sentences were tried again, after failing a check
    alignment: tuple[tuple[Span, Span], ...] | None = None  # in the source, and in the text

    @property
    def all_warnings(self) -> tuple[str, ...]:
        """`warnings`, and also `divided` and `truncated` where those fields are set."""
        fields = {"divided": self.divided, "truncated": self.truncated}
        return (*self.warnings, *(code for code, is_set in fields.items() if is_set))


@dataclass(frozen=True)
class Token:
    id: int  # -1 for text that is added after the model's last token
    text: str  # what it adds to the text; the first bytes of a character add nothing
    warnings: tuple[str, ...] = ()  # the whole result's, on a last token whose id is -1


@dataclass(frozen=True)
class Score:
    log_probability: float
    token_ids: list[int]  # the end id is last
    token_log_probabilities: list[float]  # a forced first token's is 0, as in a search
