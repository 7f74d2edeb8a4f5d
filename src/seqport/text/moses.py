"""The text of fairseq's WMT models: Moses's words, and then subword-nmt's byte pairs."""

import json
from pathlib import Path

import sacremoses
import tokenizers

from seqport.bundle.manifest import Vocabulary
from seqport.errors import reading
from seqport.text.tokenizers import Files, Tokenizer

_WORD_END = "</w>"


class Moses(Tokenizer):
    def __init__(self, files: Files, path: Path, vocabulary: Vocabulary) -> None:
        with reading(path, "a Moses vocabulary"):
            stored = json.loads(files[path.name])
            language, self._lowers = stored["language"], stored["lower_case"]
            self._pieces: list[str] = stored["pieces"]
            merges = [(first, second) for first, second in stored["merges"]]
            # A merge may pass through pieces that the model lacks. Those come after its own.
            passed = (piece for pair in merges for piece in (*pair, "".join(pair)))
            ids = {piece: i for i, piece in enumerate(self._pieces)}
            for piece in passed:
                ids.setdefault(piece, len(self._pieces) + len(ids))
            self._unknown = vocabulary.unknown_id or 0
            self._pairs = tokenizers.models.BPE(
                ids, merges, unk_token=self._pieces[self._unknown], end_of_word_suffix=_WORD_END
            )
        super().__init__(vocabulary, len(self._pieces))
        self._normalizer = sacremoses.MosesPunctNormalizer(
            language, pre_replace_unicode_punct=True, post_remove_control_chars=True
        )
        self._splitter = sacremoses.MosesTokenizer(language)
        self._joiner = sacremoses.MosesDetokenizer(language)

    def _encode(self, plain: str) -> list[int]:
        text = self._normalizer.normalize(plain.lower() if self._lowers else plain)
        words = self._splitter.tokenize(text, aggressive_dash_splits=True)
        ids = (piece.id for word in words for piece in self._pairs.tokenize(word))
        return [i if i < self.size and i not in self._silent else self._unknown for i in ids]

    def _join(self, ids: list[int]) -> str:
        pieces = "".join(self._spelled(i) or self._pieces[i] for i in ids)
        return str(self._joiner.detokenize(pieces.replace(_WORD_END, " ").split()))
