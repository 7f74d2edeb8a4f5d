"""BLEU and chrF by sacrebleu, kept as statistics for each line."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from seqport.errors import SeqportError, first_line
from seqport.text.languages import identify

_SCRIPTS = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]", "zh": "[\u4e00-\u9fff]"}


@dataclass(frozen=True)
class Quality:
    bleu: float
    chrf: float
    statistics: dict[str, list[list[int]]]  # by metric, a row for each line


class Scorer:
    """`references` holds one list for each reference set, not one for each line."""

    def __init__(
        self,
        references: Sequence[Sequence[str]],
        language: str | None = None,
        tokenize: str | None = None,
    ) -> None:
        self._lines = len(references[0])
        code = identify(language)[0] if language else ""
        code = code if code in _SCRIPTS else _guess_language(references[0])
        # A blank reference beside a real one is missing, and must not count as a short one.
        rows = [
            [text or None for text in row] if any(row) else row
            for row in zip(*references, strict=True)
        ]
        references = list(zip(*rows, strict=True))
        try:
            self.bleu = BLEU(
                tokenize=tokenize,
                trg_lang="" if tokenize else code,
                references=references,
                force=True,
            )
        except (RuntimeError, ImportError) as error:
            raise SeqportError(
                f"sacrebleu's tokenizer for {tokenize or code!r} is not installed "
                f"({first_line(error)}); install sacrebleu[{code}], or give --tokenize char"
            ) from error
        self.chrf = CHRF(references=references)

    @property
    def signatures(self) -> dict[str, str]:
        return {"bleu": str(self.bleu.get_signature()), "chrf": str(self.chrf.get_signature())}

    def score(self, outputs: Sequence[str]) -> Quality:
        assert len(outputs) == self._lines, "sacrebleu would truncate in silence"
        metrics = {"bleu": self.bleu, "chrf": self.chrf}
        counts = {name: m._extract_corpus_statistics(outputs, None) for name, m in metrics.items()}
        bleu, chrf = (m._aggregate_and_compute(counts[name]).score for name, m in metrics.items())
        return Quality(bleu, chrf, counts)


def _guess_language(lines: Sequence[str]) -> str:
    """Recognise only the languages for which sacrebleu has a special tokenizer."""
    text = "".join(lines[:1000])
    return next((c for c, s in _SCRIPTS.items() if len(re.findall(s, text)) > len(text) / 5), "")
