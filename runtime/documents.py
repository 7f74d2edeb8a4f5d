"""Paragraphs in, paragraphs out. A translation model would drop all but their first sentences."""

import dataclasses
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from seqport.codec import Segment, Source, checked
from seqport.errors import SegmentError, SeqportError, on_line
from seqport.languages import identify
from seqport.runtime.call import Call, Result
from seqport.runtime.runner import Runner

_LINE = re.compile(r"\S(?:[^\n\r\v\f\x85\u2028\u2029]*\S)?")  # without the space around it
_QUOTES = re.compile('["“”„«»「」『』]')
_UNSPACED = re.compile(r"(zh|ja|jap|yue)(?![a-z])")


@dataclass(frozen=True)
class Document:
    sentences: list[Source]
    gaps: list[str]  # what stands before each sentence, and last what follows them all
    divided: bool = False

    @classmethod
    def read(
        cls, call: Call, segment: Segment, line: int = 1, count: Callable[[], object] = lambda: None
    ) -> "Document":
        """A line break always ends a sentence. `count` hears of each, and may raise."""
        if not isinstance(segment, str):
            raise SegmentError(line, "only text can be split into sentences")
        if call.options.target_prefix:
            raise SeqportError("a target prefix cannot be used when splitting sentences")
        with on_line(line):
            tag, text = call.codec.split_tag(checked(segment))
        manifest, sentences, gaps, end, divided = call.codec.manifest, [], [], 0, False
        source = identify(call.options.source_lang or manifest.source_lang or "en")[0]
        target = tag[2:-2] or call.options.target_lang or manifest.target_lang or "en"
        spaced = not _UNSPACED.match(identify(target)[0])
        for paragraph in _LINE.finditer(text):
            gap = text[end : paragraph.start()]
            for sentence in _sentences(paragraph[0], source):
                parts = list(_within_limit(call, tag, sentence, line))
                divided |= len(parts) > 1
                for part in parts:
                    count()
                    sentences.append(part)
                    gaps.append(gap)
                    gap = " " * spaced
            end = paragraph.end()
        return cls(sentences, [*gaps, text[end:]], divided)

    def join(self, results: Sequence[Result]) -> Result:
        """The score is the sentences' mean. Alternative n has each sentence's n-th."""
        count = max((len(result.alternatives) for result in results), default=0)
        others = ([(r.alternatives[n:] or [r])[0] for r in results] for n in range(count))
        return dataclasses.replace(self._join(results), alternatives=tuple(map(self._join, others)))

    def _join(self, results: Sequence[Result]) -> Result:
        texts = [*(result.text.strip() for result in results), ""]
        return Result(
            text="".join(gap + text for gap, text in zip(self.gaps, texts, strict=True)),
            token_ids=[i for result in results for i in result.token_ids],
            score=sum(result.score for result in results) / max(len(results), 1),
            truncated=any(result.truncated for result in results),
            divided=self.divided,
        )


def translate_documents(
    runner: Runner, call: Call, segments: Iterable[Segment], progress: Callable[[int], object]
) -> Iterator[Result]:
    waiting: deque[Document] = deque()

    def sentences() -> Iterator[Source]:
        for line, segment in enumerate(segments, 1):
            waiting.append(document := Document.read(call, segment, line))
            yield from document.sentences or [Source([])]

    results = []
    for source, hypotheses in runner.map(call.decode, sentences(), call.options.beams):
        results.append(call.result(source, hypotheses))
        if len(results) >= (count := len(waiting[0].sentences)):
            progress(1)
            yield waiting.popleft().join(results[:count])
            results = []


def _sentences(paragraph: str, language: str) -> Iterator[str]:
    """sentencex keeps a quotation whole, and a model would drop most of a long one."""
    import sentencex

    for whole in sentencex.segment(language, paragraph):
        bare, start, end = _QUOTES.sub(" ", whole), 0, 0
        inner = sentencex.segment(language, bare)[:-1] if bare != whole else []
        for part in filter(None, map(str.strip, inner)):
            end = bare.find(part, end) + len(part)
            if end > start and not _QUOTES.match(whole, end):
                yield whole[start:end].strip()
                start = end
        if whole[start:].strip():
            yield whole[start:].strip()


def _within_limit(call: Call, tag: str, text: str, line: int) -> Iterator[Source]:
    """Halve a sentence until it fits: after a comma near its middle, or else at a space."""
    source = call.codec.encode(tag + text, line, truncate=len(text) > 1)
    if not source.truncated:
        yield source
        return
    middle, reach = len(text) // 2, len(text) // 4
    for boundary in r"[,;:]\s|[，；：、]", r"\s", r"":
        cuts = [
            m.end() for m in re.compile(boundary).finditer(text, middle - reach, middle + reach)
        ]
        if cuts:
            cut = min(cuts, key=lambda place: abs(place - middle))
            break
    for half in text[:cut].strip(), text[cut:].strip():
        yield from _within_limit(call, tag, half, line)
