"""Test sets as teams keep them. Each gives the clean set, or a message that names the cause."""

import csv
import io
import json

import pytest

from seqport import SeqportError
from seqport.eval.quality.columns import Layout, select
from seqport.eval.quality.corpus import Corpus
from seqport.text import tables
from tests.support.paths import REFERENCES, SAMPLE

PAIRS = [*zip(SAMPLE[:20], REFERENCES, strict=False), ('He said, "no; never".', "他说：不。")]
NUMBERED = [(f"s-{i}", *pair) for i, pair in enumerate(PAIRS)]


def delimited(rows, delimiter="\t", **dialect):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **dialect).writerows(rows)
    return text.getvalue()


def json_lines(make):
    return "".join(f"{json.dumps(make(*pair))}\n" for pair in PAIRS)


@pytest.fixture
def read(tmp_path):
    def run(kind, text, **layout):
        (path := tmp_path / "set").write_bytes(text.encode())
        table = getattr(tables, f"read_{kind}")(path)
        return Corpus.of(*select(table, Layout(languages=("en", "zh"), **layout), path))

    return run


FORMS = {
    "plain": ("tsv", delimited(PAIRS), {}),
    "header": ("tsv", delimited([("Source", "Reference 1"), *PAIRS]), {}),
    "languages in another order": (
        "tsv",
        delimited([("zh-CN", "English"), *(p[::-1] for p in PAIRS)]),
        {},
    ),
    "title and header": ("tsv", delimited([("Test set, spring",), (), ("src", "tgt"), *PAIRS]), {}),
    "header again": ("tsv", delimited([("en", "zh"), *PAIRS[:5], ("en", "zh"), *PAIRS[5:]]), {}),
    "named ids": ("tsv", delimited([("id", "source", "target"), *NUMBERED]), {}),
    "unnamed index": (
        "csv",
        delimited([("", "Satz", "Übersetzung"), *NUMBERED], ","),
        {"header": True},
    ),
    "by number": ("tsv", delimited(NUMBERED), {"source": "2", "references": ["3"]}),
    "by name": (
        "csv",
        delimited([("n", "b", "a"), *NUMBERED], ","),
        {"source": "b", "references": ["a"]},
    ),
    "commas": ("csv", "\ufeff" + delimited(PAIRS, ","), {}),
    "semicolons": ("csv", delimited([(*p, "", "") for p in PAIRS], ";"), {}),
    "a stated delimiter": ("csv", "sep=|\n" + delimited(PAIRS, "|", quoting=csv.QUOTE_ALL), {}),
    "objects": ("jsonl", json_lines(lambda a, b: {"id": 7, "target": b, "source": a}), {}),
    "nested": ("jsonl", json_lines(lambda a, b: {"translation": {"zh": b, "en": a}}), {}),
    "a list": (
        "jsonl",
        json_lines(lambda a, b: {"q": a, "r": [b]}),
        {"source": "q", "references": ["r"]},
    ),
    "arrays": ("jsonl", json_lines(lambda a, b: [a, b]), {}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_set(read, form):
    kind, text, layout = FORMS[form]
    corpus = read(kind, text, **layout)
    assert list(zip(corpus.sources, *corpus.references, strict=True)) == PAIRS


DOUBTFUL = {
    "column 1 holds ids": ("tsv", delimited(NUMBERED)),
    "column 3 holds ids": ("tsv", delimited((*pair, i) for i, pair in enumerate(PAIRS))),
    "column 3 holds labels": ("tsv", delimited((*pair, "news") for pair in PAIRS)),
    "line 1 has no tab .* a title": ("tsv", delimited([("Our test set",), *PAIRS])),
    "line 1 has one cell": ("tsv", delimited([("Our test set", ""), *PAIRS])),
    "line 1 may be a header": ("tsv", delimited([("Satz", "Übersetzung"), *PAIRS])),
    "line 22: 3 cells, not 2": ("csv", delimited(PAIRS, ",") + "Yes, please.,好\n"),
    "line 22: not CSV": ("csv", delimited(PAIRS, ",") + '"Unclosed,好\n'),
    "its columns are 'a', 'b', 'c'": ("jsonl", json_lines(lambda a, b: {"a": a, "b": b, "c": b})),
    "line 1: not a line of JSON": ("jsonl", json.dumps(PAIRS, indent=1)),
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_a_doubtful_table_is_not_guessed_at(read, cause):
    with pytest.raises(SeqportError, match=cause):
        read(*DOUBTFUL[cause])


def test_lines_and_groups_keep_their_places(read):
    corpus = read("csv", 'domain,en,zh\n\nlaw,"One\ntwo.",一\nnews,Three.,三\n', group="domain")
    assert (corpus.numbers, corpus.sources[0], corpus.groups) == (
        [3, 5],
        "One\ntwo.",
        ["law", "news"],
    )


def test_a_spreadsheets_quoting_is_undone_and_a_quotation_kept(read):
    corpus = read("tsv", '"Say ""no""."\t"Nein."\t\n"Go," he said.\tLos')
    assert (corpus.sources, corpus.references) == (
        ['Say "no".', '"Go," he said.'],
        [['"Nein."', "Los"]],
    )


@pytest.mark.parametrize("text", ["One\ttwo.", "One\ntwo."])
def test_a_quoted_tab_or_line_break_stays_in_its_cell(read, text):
    assert read("tsv", delimited([*PAIRS, (text, "一")])).sources[-1] == text


SOURCES = [source for source, _ in PAIRS]
WITHOUT_REFERENCES = {
    "one column": ("tsv", delimited(zip(SOURCES)), None),
    "one column with a header": ("csv", delimited(zip(["text", *SOURCES]), ","), None),
    "unquoted commas": ("csv", "\n".join(SOURCES), None),
    "ids": ("tsv", delimited(row[:2] for row in NUMBERED), None),
    "a log": (
        "jsonl",
        json_lines(lambda a, _: {"at": f"2026-05-01 09:{len(a):02}:00", "app": "web", "q": a}),
        None,
    ),
    "other text": ("jsonl", json_lines(lambda a, b: {"output": b, "source": a}), False),
    "references left out": ("tsv", delimited([("en", "zh"), *PAIRS]), False),
}


@pytest.mark.parametrize("form", WITHOUT_REFERENCES)
def test_a_table_without_references(read, form):
    kind, text, has_references = WITHOUT_REFERENCES[form]
    corpus = read(kind, text, has_references=has_references)
    assert (corpus.sources, corpus.references) == (SOURCES, [])


@pytest.mark.parametrize("form", FORMS)
def test_references_are_found_where_they_are_optional(read, form):
    kind, text, layout = FORMS[form]
    corpus = read(kind, text, has_references=None, **layout)
    assert list(zip(corpus.sources, *corpus.references, strict=True)) == PAIRS


def test_references_are_never_dropped_on_a_guess(read):
    for text in (
        json_lines(lambda a, b: {"source": a, "x": b, "y": b}),
        json_lines(lambda a, _: {"source": a, "reference": ""}),
    ):
        with pytest.raises(SeqportError, match="--no-references"):
            read("jsonl", text, has_references=None)
