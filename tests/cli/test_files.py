"""`translate` on whole files and on JSON Lines, with the default model."""

import dataclasses
import json
import shutil

import pytest

from seqport import SeqportError, Translator
from seqport.text.codec import Codec
from tests.support.paths import FIXTURES

FILES = FIXTURES / "files"


def chinese(translator, text):
    return translator.translate([text])[0].text


def test_the_extension_chooses_the_format(cli, bundle, translator, tmp_path):
    (source := tmp_path / "EN.JSON").write_text('{"tea": "I like tea."}')
    expected = {"tea": chinese(translator, "I like tea.")}
    assert json.loads(cli("translate", bundle, "-i", source).out) == expected
    piped = cli("translate", bundle, "--input-format", "json", stdin=source.read_bytes())
    assert json.loads(piped.out) == expected
    assert translator.translate_file(source, tmp_path / "zh") == (1, [])
    assert json.loads((tmp_path / "zh").read_bytes()) == expected


@pytest.mark.parametrize(("markup", "name"), [("html", "page.html"), ("xml", "book.xml")])
def test_markup_reads_the_whole_input(cli, bundle, markup, name):
    outcome = cli("translate", bundle, "--markup", markup, stdin=(FILES / name).read_bytes())
    assert (outcome.status, outcome.out) == (0, cli("translate", bundle, "-i", FILES / name)[1])
    assert ("茶" in outcome.out, "the code" in outcome.out) == (True, True)


def test_markup_on_each_line(cli, bundle):
    flags = "--markup", "xml", "--input-format", "lines"
    assert cli("translate", bundle, *flags, stdin=b"<a>\n</a>\n").refused("line 1", "XML")


@pytest.mark.parametrize("name", ["a.docx", "a.yaml", "a.CSV"])
def test_a_structured_file_that_we_do_not_read(cli, bundle, tmp_path, name):
    (source := tmp_path / name).write_text("I like tea.\n")
    assert cli("translate", bundle, "-i", source).refused(name, "--input-format lines")
    assert "茶" in cli("translate", bundle, "-i", source, "--input-format", "lines").out


def test_a_large_or_malformed_file_gives_no_output(cli, bundle, tmp_path):
    with (large := tmp_path / "large.html").open("wb") as stream:
        stream.truncate(64 * 2**20 + 1)
    (latin := tmp_path / "latin.srt").write_bytes(b"1\n00:00:01,000 --> 00:00:02,000\ncaf\xe9\n")
    for source, cause in (large, "64 MiB"), (latin, "line 3"), (tmp_path / "gone.po", "gone.po"):
        assert cli("translate", bundle, "-i", source, "-o", tmp_path / "out").refused(cause)
    assert sorted(tmp_path.iterdir()) == [large, latin]


@pytest.mark.parametrize("flags", [["--raw"], ["--format", "jsonl"], ["--input-field", "a"]])
def test_flags_that_do_not_fit_a_whole_file(cli, bundle, flags):
    assert cli("translate", bundle, "-i", FILES / "app.arb", *flags).refused(flags[0])


def test_warnings_name_the_line_or_the_key(cli, bundle, translator, tmp_path):
    (page := tmp_path / "a.html").write_text('<img alt="A\ncup">\n<p>\n  I like tea.</p>')
    (catalogue := tmp_path / "a.json").write_text('{"a": 1, "menu": {"tea": "I like tea."}}')
    for source, place in (page, "line 4"), (catalogue, "key 'menu.tea'"):
        outcome = cli("translate", bundle, "-i", source, "--max-new-tokens", 2, "--strict")
        assert (outcome.status, f"{place}: the output was truncated" in outcome.err) == (1, True)
        found = translator.translate_file(source, tmp_path / "out", max_new_tokens=2).flagged[-1]
        assert (found.place, "truncated" in found.warnings) == (place, True)


def test_a_file_is_not_its_own_output(translator, tmp_path):
    source = shutil.copy(FILES / "app.arb", tmp_path)
    with pytest.raises(SeqportError, match="also the input"):
        translator.translate_file(source, source)


def test_json_lines_keep_their_other_fields(cli, bundle, translator, tmp_path):
    form = '{{"id":12345678901234567890123, "p": 1.10, "x": NaN, "doc": {{"body": {}}}}}\n\n'
    text = "I like tea.\n\nGo home."
    (source := tmp_path / "a.jsonl").write_text(form.format(json.dumps(text)))
    command = "translate", bundle, "-i", source
    expected = json.dumps(chinese(translator, text), ensure_ascii=False)
    assert ("\\n\\n" in expected, cli(*command, "--input-field", "doc.body").out) == (
        True,
        form.format(expected),
    )
    detailed = json.loads(cli(*command, "--input-field", "doc.body", "--format", "jsonl").out)
    assert detailed["seqport"]["text"] == detailed["doc"]["body"]
    assert cli(*command).refused("line 1", "--input-field", "'doc.body'")


@pytest.mark.parametrize(
    "row",
    ['{"text": "Go"', '["Go"]', '{"text": 1}', '{"text": "a", "text": "b"}', '{"text": "\\ud83d"}'],
)
def test_a_bad_record_is_found_before_any_output(cli, bundle, tmp_path, row):
    (source := tmp_path / "a.jsonl").write_text(f'{{"text": "Go."}}\n{{"text": null}}\n{row}\n')
    outcome = cli("translate", bundle, "-i", source)
    assert (outcome.refused(source, "line 3"), outcome.out) == (True, "")


@pytest.mark.parametrize("name", ["t5", "bart"])
def test_truncation_keeps_the_markers_and_the_task(bundles, name):
    translator = Translator(bundles(name), "cpu")
    codec = Codec(translator.bundle.files, dataclasses.replace(translator.manifest, prefix="ask: "))
    limit, text = codec.manifest.limits.source_tokens, f"Go home. {'tea ' * 2000}Where is Tom?"
    whole, opening = codec.encode_whole(text), [*codec.special.before_source]
    opening += codec.source.encode("ask:")
    start, middle = (codec.encode(text, truncate=part) for part in ("start", "middle"))
    assert (start.ids[: len(opening)], len(start.ids)) == (opening, limit)
    assert start.ids[len(opening) + 1 :] == whole[len(opening) + 1 - limit :]
    assert (middle.ids[:100], middle.ids[-100:]) == (whole[:100], whole[-100:])
    assert (len(middle.ids), middle.truncated) == (limit, True)
    assert codec.encode(text, truncate=True).ids == [*whole[: limit - 1], whole[-1]]


def test_truncate_takes_a_part_or_none(cli, bundle, translator):
    text = f"Go home {'tea ' * 2000}where is Tom"
    for flags, part in (["--truncate"], True), (["--truncate", "start"], "start"):
        given = {"raw": True, "max_new_tokens": 3, "truncate": part}
        words = *flags, bundle, "--raw", "--max-new-tokens", 3, "--format", "jsonl"
        row = json.loads(cli("translate", *words, stdin=text.encode()).out)
        assert row["score"] == pytest.approx(translator.translate([text], **given)[0].score)
