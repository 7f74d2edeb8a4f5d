"""A segment as the sentences to translate, and the layout to put back around them."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import Self

from seqport.errors import SeqportError, on_line
from seqport.runtime.documents.processor import Processor
from seqport.runtime.documents.sentences import encode_within_limit, split_sentences
from seqport.runtime.results import Result
from seqport.runtime.search.hypotheses import Hypothesis
from seqport.text.codec import Source, checked
from seqport.text.languages import identify

_LINE = re.compile(r"\S(?:[^\n\r\v\f\x85\u2028\u2029]*\S)?")  # without the space around it
_UNSPACED = re.compile(r"(zh|ja|jap|yue)(?![a-z])")


class Document:
    """`gaps` is the white space before each sentence and after the last, if it was split."""

    def __init__(
        self,
        processor: Processor,
        sentences: list[Source],
        gaps: Sequence[str] = (),
        divided: bool = False,
    ) -> None:
        self._processor, self._gaps, self._divided = processor, gaps, divided
        self.sentences = sentences
        self.tasks = [processor.task(source) for source in sentences if source.ids]

    @classmethod
    def split(
        cls,
        processor: Processor,
        segment: str,
        line: int = 1,
        on_sentence: Callable[[], object] = lambda: None,
    ) -> Self:
        """A line break always ends a sentence. `on_sentence` may raise, to enforce a limit."""
        codec, options = processor.codec, processor.options
        if options.target_prefix:
            raise SeqportError("a target prefix cannot be used when splitting sentences")
        with on_line(line):
            tag, text = codec.split_tag(checked(segment))
        manifest, sentences, gaps, end, divided = codec.manifest, [], [], 0, False
        source = identify(options.source_lang or manifest.source_lang or "en")[0]
        target = (
            (tag and codec.language_of(tag)) or options.target_lang or manifest.target_lang or "en"
        )
        spaced = not _UNSPACED.match(identify(target)[0])
        for paragraph in _LINE.finditer(text):
            gap = text[end : paragraph.start()]
            for sentence in split_sentences(paragraph[0], source):
                parts = list(encode_within_limit(codec, tag, sentence, line))
                divided |= len(parts) > 1
                for part in parts:
                    on_sentence()
                    sentences.append(part)
                    gaps.append(gap)
                    gap = " " * spaced
            end = paragraph.end()
        return cls(processor, sentences, [*gaps, text[end:]], divided)

    def result(self, outcomes: list[list[Hypothesis]]) -> Result:
        """The score is the sentences' mean. The n-th alternative joins each sentence's n-th."""
        found = iter(outcomes)
        results = [
            self._processor.result(source, next(found)) if source.ids else Result("", [], 0.0)
            for source in self.sentences
        ]
        if not self._gaps:
            return results[0]
        count = max((len(result.alternatives) for result in results), default=0)
        others = ([(r.alternatives[n:] or [r])[0] for r in results] for n in range(count))
        return dataclasses.replace(self._join(results), alternatives=tuple(map(self._join, others)))

    def _join(self, results: Sequence[Result]) -> Result:
        texts = [*(result.text.strip() for result in results), ""]
        return Result(
            text="".join(gap + text for gap, text in zip(self._gaps, texts, strict=True)),
            token_ids=[i for result in results for i in result.token_ids],
            score=sum(result.score for result in results) / max(len(results), 1),
            truncated=any(result.truncated for result in results),
            divided=self._divided,
        )
