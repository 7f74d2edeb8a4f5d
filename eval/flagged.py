"""Whether one release has more lines with a warning than another, judged on equal terms."""

from typing import NamedTuple

from seqport.eval.quality.corpus import Corpus
from seqport.eval.quality.line_warnings import Inspector, LineWarnings
from seqport.eval.quality.significance import mcnemar
from seqport.eval.releases import Run
from seqport.eval.reports.comparison import FlaggedTest, LinePair


class Flagged(NamedTuple):
    old: LineWarnings  # all that is known of each side
    new: LineWarnings
    compared: tuple[LineWarnings, LineWarnings]  # what the test counts
    test: FlaggedTest
    changed: tuple[LinePair, ...]


def compare_flagged(corpus: Corpus, before: Run, after: Run, of_files: Inspector) -> Flagged:
    """Two bundles are compared by their own warnings, if they are checked equally strictly.

    A file has no scores, and a bundle that export did not measure has wider limits. Beside either,
    the same outputs would get more warnings, so one inspector then checks the text of both sides.
    """
    own = [run.inspector for run in (before, after) if run.inspector]
    common = max(own, key=_strictness, default=of_files)
    old, new = (
        run.warnings or common.of_texts(corpus.sources, run.texts) for run in (before, after)
    )
    text_only = len(own) < 2 or _strictness(own[0]) != _strictness(own[1])
    compared_old, compared_new = (
        common.of_texts(corpus.sources, run.texts) if text_only and run.warnings else found
        for run, found in ((before, old), (after, new))
    )
    columns = before.texts, after.texts, compared_old.by_line, compared_new.by_line
    lines = list(map(LinePair, corpus.numbers, corpus.sources, *columns))
    only_old = sum(bool(line.old_warnings) and not line.new_warnings for line in lines)
    only_new = sum(line.is_newly_flagged for line in lines)
    test = FlaggedTest(only_old, only_new, mcnemar(only_old, only_new), text_only)
    changed = [x for x in lines if x.old_text != x.new_text or x.old_warnings != x.new_warnings]
    return Flagged(old, new, (compared_old, compared_new), test, tuple(sorted(changed, key=_rank)))


def _strictness(inspector: Inspector) -> tuple[bool, bool]:
    return inspector.translates, inspector.is_measured


def _rank(line: LinePair) -> int:
    """Newly flagged lines come first, then those flagged on both sides, then the mended ones."""
    if line.new_warnings:
        return 1 if line.old_warnings else 0
    return 2 if line.old_warnings else 3
