"""Each format, with a model that writes its source in capitals, so that any change shows."""

import contextlib
import json
import random
import re
import shutil
import subprocess

import pytest
from lxml import etree
from markdown_it import MarkdownIt

from seqport import SeqportError, Translator
from seqport.runtime import choose_format
from tests.support.paths import FIXTURES
from tests.support.scripted import translate_file_with

SAMPLES = sorted((FIXTURES / "files").iterdir())


@pytest.fixture(scope="module")
def translate(bundles):
    translator = Translator(bundles("byt5"), "cpu")

    def run(text, input_format, model=str.upper, **settings):
        return translate_file_with(translator, model, text, input_format, **settings)

    return run


@pytest.fixture
def assert_changes(translate):
    """The output is the sample with just these replacements."""

    def check(name, changes, capitals=()):
        path = FIXTURES / "files" / name
        expected = source = path.read_text(encoding="utf-8")
        for old, new in {**changes, **{text: text.upper() for text in capitals}}.items():
            assert old in expected
            expected = expected.replace(old, new, 1)
        output = translate(source, choose_format(path, None))
        assert output == expected
        return output

    return check


def test_html(assert_changes):
    changes = {
        'lang="en"': 'lang="de"',
        "iso-8859-1": "utf-8",
        "We like green\n     tea": "WE LIKE GREEN TEA",
        "alt=Cup": 'alt="CUP"',
        "}} here": "}} HERE",
    }
    assert_changes("page.html", changes, ["Our tea", 'The "menu"', "fresh bread", "Your order"])


def test_xml(assert_changes):
    changes = {"ISO-8859-1": "UTF-8", "the\n    morning with": "THE MORNING WITH"}
    capitals = "Our tea", "bread", "We like", "green", "tea, and we drink it in", "bread."
    assert_changes("book.xml", changes, capitals)


def test_markdown(assert_changes):
    changes = {
        "Boil the **fresh\nwater** and read": "BOIL THE **FRESH WATER** AND READ",
        "then [steep] it.": "THEN [STEEP][steep] IT.",
        "hot.\\\n": "hot.  \n",
        "`a` or": "`a` OR",
    }
    capitals = [
        *("Making tea", "the notes", "Run", "or see", "A full cup", "Tea is hot", "Take care"),
        *("Buy tea", "green tea", "with milk", "Kind", "Price", "Green \\| black", "The pot"),
        *("Our pot", "Keep it dry", "For three minutes"),
    ]
    assert_changes("guide.md", changes, capitals)


def test_subtitles(assert_changes):
    capitals = "We like green\ntea, and we drink it", "every day. It is", "good", "very", "hot"
    assert_changes("talk.srt", {}, [*capitals, "Do you like it", "Yes", "music"])
    assert_changes("talk.vtt", {}, ["We like tea", "bread", "in the morning", "So do I"])


def test_a_sentence_that_spans_cues_is_read_whole(translate):
    read = []
    source = (FIXTURES / "files/talk.srt").read_text(encoding="utf-8")
    translate(source, "srt", lambda text: read.append(text) or text)
    assert read == [
        "We like green tea, and we drink it every day.",
        *("It is good & very hot.", "Do you like it?", "Yes", "[music]"),
    ]


@pytest.mark.parametrize(
    ("written", "cues"),
    [
        ("Ja.", ["Ja.", "Ja.", "Ja."]),
        ("我们每天，早上都喝，很多绿茶。", ["我们每天，", "早上都喝，", "很多绿茶。"]),
        ("a --> b\n\nc", ["a", "-> b", "c"]),
    ],
)
def test_no_cue_is_left_empty_or_broken(translate, written, cues):
    form = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\n{{}}\n\n" for n in (1, 2, 3))
    source = form.format("we drink", "green tea", "each day.")
    assert translate(source, "srt", lambda _: written) == form.format(*cues)


def test_gettext(assert_changes):
    changes = {
        "Language: ": "Language: de",
        "CHARSET": "UTF-8",
        "INTEGER; plural=EXPRESSION": "2; plural=(n != 1)",
        'msgid "Say \\"tea\\"\\n"\nmsgstr ""': (
            '#, fuzzy\nmsgid "Say \\"tea\\"\\n"\nmsgstr "SAY \\"TEA\\"\\n"'
        ),
        "#, c-format\nmsgctxt": "#, fuzzy, c-format\nmsgctxt",
        'cups"\nmsgstr ""': 'cups"\nmsgstr "%s WANTS %d CUPS"',
        "#, c-format": "#, fuzzy, c-format",
        '[0] ""': '[0] "%d CUP IS HOT"',
        '[1] ""': '[1] "%d CUPS ARE HOT"',
        "#|": "#, fuzzy\n#|",
        'home"\nmsgstr ""': 'home"\nmsgstr "GO HOME"',
    }
    assert_changes("messages.po", changes)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs gettext")
@pytest.mark.parametrize(("language", "forms"), [("de", 2), ("ru", 3), ("zh-Hant", 1), ("ar", 6)])
def test_msgfmt_accepts_a_model_that_writes_a_percent_sign(translate, tmp_path, language, forms):
    source = (FIXTURES / "files/messages.po").read_text(encoding="utf-8")
    output = translate(source, "po", "{} zu 90 % der Zeit\\".format, target_lang=language)
    assert output.count("msgstr[") == forms
    command = "msgfmt", "--check-format", "--use-fuzzy", "-o", tmp_path / "mo", "-"
    subprocess.run(command, input=output.encode(), check=True)


def test_a_catalogue(assert_changes):
    capitals = "Hello", "One cup", "Many cups", "Small", "Large", 'Say \\"tea', "now"
    assert json.loads(assert_changes("app.arb", {'"en"': '"de"'}, capitals))


def test_notes_for_translators_stay(translate):
    entries = {"a": {"message": "Go", "description": "A verb"}, "b": {"message": "Stop"}}
    assert json.loads(translate(json.dumps(entries), "json"))["a"] == {
        "message": "GO",
        "description": "A verb",
    }
    nested = json.loads(translate(json.dumps(entries | {"c": "Tea"}), "json"))
    assert nested["a"]["description"] == "A VERB"


def test_xliff(assert_changes):
    review = 'state="needs-review-translation" state-qualifier="mt-suggestion"'
    changes = {
        'original="app"': 'original="app" target-language="de"',
        "/>.</source>": f'/>.</source>\n        <target {review}>WE LIKE <g id="b">GREEN TEA</g>, '
        '<x id="name"/>.</target>',
        "<target/>": f'<target {review}>PRESS <ph id="k">&lt;enter&gt;</ph> NOW</target>',
        'state="new">Go home': f"{review}>GO HOME",
    }
    assert_changes("first.xlf", changes)
    changes = {
        'srcLang="en"': 'srcLang="en" trgLang="de"',
        "<segment>": '<segment state="translated" subState="seqport:needs-review">',
        ".</source>": '.</source>\n        <target>WE LIKE <pc id="b">GREEN TEA</pc>.</target>',
    }
    assert_changes("second.xliff", changes)


def test_android(assert_changes):
    changes = {"</b> tea.\\nSay": "</b> TEA.\\nSAY", ">our<": ">OUR<"}
    capitals = "It\\'s", "yes", "Go home", "Tea for", "today", "cup is hot", "Small"
    assert_changes("strings.xml", changes, capitals)


def test_what_a_model_writes_is_escaped_for_android(translate):
    form = '<resources><string name="a">{}</string></resources>'
    output = translate(form.format("Tea for %1$s"), "android", "? l'eau 5% <{}\\".format)
    assert output == form.format("\\? l\\'eau 5%% &lt;Tea for %1$s\\\\")


def test_running_text(translate):
    source = "  Our tea\n\nWe like green tea, and we drink it in the\nmorning. Go home.\n\n- Tea\n"
    assert translate(source, "text") == source.replace("the\n", "the ").upper()


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_line_ends_and_a_byte_order_mark_are_kept(translate, path):
    source, kind = path.read_text(encoding="utf-8"), choose_format(path, None)

    def saved(text):
        return "\ufeff" + text.replace("\n", "\r\n")

    assert translate(saved(source), kind) == saved(translate(source, kind))


@pytest.mark.parametrize("name", ["talk.srt", "talk.vtt", "strings.xml"])
def test_a_model_that_copies_changes_nothing(translate, name):
    source = (path := FIXTURES / "files" / name).read_text(encoding="utf-8")
    assert translate(source, choose_format(path, None), str) == source


def shape_of_markdown(text):
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    marks = [child.type for token in tokens for child in token.children or ()]
    return [token.type for token in tokens], sorted(
        m for m in marks if m.startswith(("link", "im"))
    )


def shape_of_markup(text, parser):
    return sorted(str(node.tag) for node in etree.fromstring(text.encode(), parser).iter())


SHAPES = {
    ".md": shape_of_markdown,
    ".html": lambda text: shape_of_markup(text, etree.HTMLParser()),
    **dict.fromkeys(
        (".xml", ".xlf", ".xliff"),
        lambda text: shape_of_markup(text, etree.XMLParser(resolve_entities=False)),
    ),
    ".arb": lambda text: list(json.loads(text)),
    **dict.fromkeys((".srt", ".vtt"), lambda text: re.findall(r".*-->.*\n(?=.)", text)),
}


@pytest.mark.parametrize("path", [p for p in SAMPLES if p.suffix in SHAPES], ids=lambda p: p.name)
def test_nothing_that_a_model_writes_changes_the_structure(translate, path):
    source, kind = path.read_text(encoding="utf-8"), choose_format(path, None)
    marks = [*"<>&\"'\\|*_`[]#-\0", "1. ", "\n\n", "<b>", "]]>", " --> ", "](x)", "\x001\x00"]
    rng, shape = random.Random(0), SHAPES[path.suffix]

    def model(text):
        return f"{rng.choice(marks)} {text} {rng.choice(marks)}word{rng.choice(marks)}"

    expected = shape(translate(source, kind))
    for _ in range(20):
        output = translate(source, kind, model)
        assert shape(output) == expected, output


def test_emphasis_that_markdown_would_not_show_becomes_tags(translate):
    output = translate(
        "Go **home now.** We wait.\n", "markdown", lambda text: text.replace("Go ", "去")
    )
    assert MarkdownIt().render(output).count("<strong>") == 1


@pytest.mark.parametrize(
    ("input_format", "source", "cause"),
    [
        ("xml", "<a>\n<b>Go</a>\n", "line 2"),
        ("xml", '<!DOCTYPE a [<!ENTITY b SYSTEM "book.dtd">]><a>&b;</a>', "entity"),
        ("xliff", "<html/>", "root element"),
        ("xliff", '<xliff><file>\n<trans-unit id="1"/></file></xliff>', "line 2"),
        ("json", '{\n"a": "Go",\n}', "line [23]"),
        ("json", '{"a": "Go"}\n{"a": "Go"}', "--input-format jsonl"),
        ("json", "[" * 100000, "too deep"),
        ("json", '{"a": {"b": "Go \\ud83d"}}', "key 'a.b'"),
        ("po", 'msgid "Go"\nmsgstr ""\n\nmsgid "Stop\nmsgstr ""\n', "line 4"),
        ("po", 'msgid "Go"\n\nmsgid "Stop"\nmsgstr ""\n', "line 1"),
        ("po", 'msgid ""\nmsgstr "Language: fr\\n"\n\nmsgid "Go"\nmsgstr ""\n', "'fr'"),
        ("srt", "1\n00:00:01,000 --> 00:00:02,000\nGo\n\n2\n00:00:0x --> 3\nStop\n", "line 5"),
        ("srt", "Go home.\n", "not SRT"),
        ("vtt", "00:01.000 --> 00:02.000\nGo\n", "not WebVTT"),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nGo\n\nhome\n", "line 6"),
        ("markdown", "Go\n\nho\0me", "line 3"),
    ],
)
def test_a_malformed_file_is_refused_with_its_place(translate, input_format, source, cause):
    with pytest.raises(SeqportError, match=f"^file.*{cause}"):
        translate(source, input_format)


PARTS = [
    *(
        "\n",
        "\n\n",
        "\n",
        " ",
        "    ",
        "\t",
        "\u00a0",
        "> ",
        "- ",
        "1. ",
        "# ",
        "|",
        "\\",
        "`",
        "*",
    ),
    *("**", "[", "]", "](x)", "![", "<b>", "</b>", "<div>", "---", "|-|-|", "[^1]", ": ", "$", '"'),
    *("&amp;", "<", ">", "-->", "%s", "Go home", "tea", "."),
]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_damaged_file_is_read_or_refused(translate, path):
    source, kind = path.read_text(encoding="utf-8"), choose_format(path, None)
    rng, outputs = random.Random(1), []
    for _ in range(25):
        at = rng.randrange(len(source))
        noise = "".join(rng.choices(PARTS, k=rng.randrange(6)))
        with contextlib.suppress(SeqportError):
            outputs.append(translate(source[:at] + noise + source[at + rng.randrange(9) :], kind))
    assert outputs
    assert not re.search("[\0-\x03]", "".join(outputs))


def test_what_site_generators_read(translate):
    form = (
        "import Tabs from '@theme/Tabs';\n\n"
        "{% highlight ruby %}\nputs 'a tea'\n{% endhighlight %}\n\n"
        "{{< highlight go >}}\nreturn tea\n{{< /highlight >}}\n\n!!! note\n\n    @\n\n@\n: @\n"
    )
    assert translate(form.replace("@\n", "Go\n"), "markdown") == form.replace("@\n", "GO\n")


def test_settings_in_a_catalogue_stay(translate):
    kept = ["MM/DD/YYYY", "h:mm a", "true"]
    output = translate(json.dumps([*kept, "Add a dd", "Yes"]), "json", "{}!".format)
    assert json.loads(output) == [*kept, "Add a dd!", "Yes!"]


def test_tags_stay_between_words_in_an_icu_branch(translate):
    form = '{{n, plural, other {{{}<x id="START_B"/>{}<x id="CLOSE_B"/>{}}}}}'
    source = form.format("Please ", "delete", " it")
    unit = f'<xliff><file><trans-unit id="1"><source>{source}</source></trans-unit></file></xliff>'
    output = translate(unit, "xliff", lambda text: text.replace("Please", "Go"))
    assert form.format("Go ", "delete", " it") in output


def test_a_wrapped_message_is_read_whole_and_keeps_its_lines(translate):
    text, read = "You can resize it by holding a key,\nand then you can move it.\n\nGo home.\n", []
    output = translate(json.dumps([text]), "json", lambda s: read.append(s) or s.upper())
    assert (json.loads(output), len(read)) == ([text.upper()], 2)


def test_a_catalogue_in_another_script_is_refused(translate):
    form = 'msgid ""\nmsgstr "Language: {}\\n"\n\nmsgid "Go"\nmsgstr ""\n'
    for declared, target in ("zh_CN", "zh"), ("de_DE.UTF-8", "de"), ("en_US", "de"):
        assert 'msgstr "GO"' in translate(form.format(declared), "po", target_lang=target)
    with pytest.raises(SeqportError, match="zh_TW"):
        translate(form.format("zh_TW"), "po", target_lang="zh")
