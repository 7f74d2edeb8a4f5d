"""Protected spans, tags and terms come out exactly once, whatever the model writes."""

import random
import re
from xml.etree import ElementTree

import pytest

from seqport import SeqportError, Translator
from tests.support.scripted import sentences_of, translate_with
from tests.support.texts import SPANS, UNNUMBERED, UNSPELLABLE, unruly

WORDS = ["I", "like", "tea", "and", "milk.", "Go", "home,", "X1", "147", "\n", "now?"]
INVENTIONS = ["%s", "{name}", "{{count}}", "</g>", "<b>", "&", "]]>", "\x01", "\ufffc"]


def text_with(rng, spans):
    words = [*spans, *rng.choices(WORDS, k=rng.randrange(12))]
    return " ".join(rng.sample(words, len(words)))


def markup(rng, names, depth=0):
    parts = []
    for _ in range(rng.randrange(4)):
        name, kind = f"n{len(names)}", rng.choice(["g", "g", "x", "code", "p", "text", "text"])
        if kind == "text" or depth > 3:
            parts.append(text_with(rng, ["&amp;"] * rng.randrange(2)))
            continue
        names.append(name)
        inner = (
            "a &lt; b" if kind == "code" else markup(rng, names, depth + 1) if kind != "x" else ""
        )
        parts.append(f'<{kind} id="{name}">{inner}</{kind}>' if inner else f'<{kind} id="{name}"/>')
    return rng.choice([" ", ""]).join(parts)


def structure(fragment, source):
    """Code, or an empty element between two spaces, is a word: a neighbour's tags may hold it."""
    root = ElementTree.fromstring(f"<r>{fragment}</r>")
    parents = {child: parent.get("id") for parent in root.iter() for child in parent}
    words = re.findall(r'(?<= )<\w+ id="(\w+)"/>(?= )', source)
    return sorted(
        (e.get("id"), e.tag, e.text if e.tag == "code" or e.get("id") in words else parents[e])
        for e in parents
    )


@pytest.fixture(scope="module")
def any_text(bundles):
    """Its vocabulary has every byte, so the scripted model can write anything."""
    return Translator(bundles("byt5"), "cpu")


SAFE = {"protect": True, "split_sentences": True}


@pytest.mark.parametrize("seed", range(50))
def test_every_span_comes_back_once_and_the_models_words_stay(any_text, seed):
    rng = random.Random(seed)
    for _ in range(8):
        spans = rng.sample(SPANS, rng.choice([1, 2, 3, 6, 20]))
        text = text_with(rng, spans)
        model = unruly(rng, ["2022", "1147", "BOX1", "&", "\ufffc"])
        result = translate_with(any_text, model, text, alignment=rng.random() < 0.3, **SAFE)
        assert [result.text.count(span) for span in spans] == [1] * len(spans), (text, result.text)
        unnumbered = [span for span in spans if span in UNNUMBERED]
        assert sorted(unnumbered, key=result.text.index) == sorted(unnumbered, key=text.index)
        # The ids are those of the outputs that were kept. Only stand-ins may be missing from them.
        own = re.sub(r"(?:X|ZQ)\d|\d47|\s", "", any_text.codec.target.decode(result.token_ids))
        rest = iter(result.text)
        assert all(character in rest for character in own), (text, own, result.text)


@pytest.mark.parametrize("seed", range(50))
def test_a_placeholder_that_the_model_invents_is_avoided_or_flagged(any_text, seed):
    rng = random.Random(seed)
    text = "Go " + text_with(rng, spans := INVENTIONS[:3])
    result = translate_with(any_text, unruly(rng, INVENTIONS), text, protect=True)
    counts = {result.text.count(span) for span in spans}
    assert counts == {1} or (min(counts) and "translated_around" in result.warnings)


@pytest.mark.parametrize("dialect", ["xml", "html"])
@pytest.mark.parametrize("seed", range(50))
def test_every_tag_comes_back_once_and_well_formed(any_text, dialect, seed):
    rng = random.Random(seed)
    for _ in range(4):
        source, model = markup(rng, []), unruly(rng, INVENTIONS)
        result = translate_with(any_text, model, source, seed, markup=dialect, **SAFE)
        assert structure(result.text, source) == structure(source, source), (source, result.text)


@pytest.mark.parametrize("family", ["en-zh", "marian"])
def test_so_they_do_from_a_real_model_and_from_random_weights(bundles, family):
    translator, rng = Translator(bundles(family), "cpu"), random.Random(0)
    chosen = [rng.sample(SPANS + UNSPELLABLE, 3) for _ in range(30)]
    results = translator.translate([text_with(rng, spans) for spans in chosen], max_new_tokens=8)
    for spans, result in zip(chosen, results, strict=True):
        assert [result.text.count(span) for span in spans] == [1, 1, 1], result
    sources = [markup(rng, []) for _ in range(20)]
    results = translator.translate(sources, markup="xml", max_new_tokens=8)
    for source, result in zip(sources, results, strict=True):
        assert structure(result.text, source) == structure(source, source)


def test_a_lost_stand_in_is_tried_in_another_form_and_then_gone_around(any_text):
    def no_letters(source):
        return re.sub(r"X\d", "", source).upper()

    result = translate_with(any_text, no_letters, "hi {name} there", **SAFE)
    assert (result.text, result.warnings) == ("HI {name} THERE", ())
    result = translate_with(any_text, lambda source: source[:2].upper(), "hi {name} there", **SAFE)
    assert (result.text, result.warnings) == ("HI {name} TH", ("translated_around",))


@pytest.mark.parametrize(
    "text",
    ["It is 50% off, and/or 3/4 of $5.", "A 100%sure thing at 10:30 on 1/2/2020.", "a < b > c"],
)
def test_ordinary_text_is_not_protected(any_text, text):
    assert sentences_of(any_text, text, **SAFE) == [text]


def test_more_spans_or_none(any_text, cli, bundle):
    assert sentences_of(any_text, "Buy ACME-7 now", protect=[r"ACME-\d"]) == ["Buy X1 now"]
    assert sentences_of(any_text, "Hi {a}", protect=False) == ["Hi {a}"]
    assert "tea" in cli("translate", bundle, "--protect", "te.", stdin=b"I like tea.").out
    assert "{" not in cli("translate", bundle, "--no-protect", stdin=b"Hi {a}").out
    assert cli("translate", bundle, "--protect", "(").refused("not a regular expression")


def test_html_keeps_what_is_not_prose(any_text):
    kept = '<script>if (a<b) go()</script><p translate="no">as <i>is</i></p><!-- note -->'
    source = f"<P CLASS=a>run <code>ls</code>. tom &amp; i<br>go</P>{kept}<li>one<li>two"
    result = translate_with(any_text, lambda text: f"{text.upper()}<", source, markup="html")
    first = "<P CLASS=a>RUN <code>ls</code>. TOM &amp; I&lt;<br>GO&lt;</P>"
    assert result.text == f"{first}{kept}<li>ONE&lt;<li>TWO&lt;"


def test_no_entity_is_fetched_or_expanded(translator, tmp_path):
    (dtd := tmp_path / "a.dtd").write_text('<!ENTITY e "secret">')
    source = f'<!DOCTYPE d SYSTEM "{dtd.as_uri()}"><d>&e;</d>'
    assert translator.translate([source], markup="xml")[0].text == source
    for bad, cause in (
        ('<!DOCTYPE d [<!ENTITY e "x">]><d>&e;</d>', "declares an entity"),
        ("Go <g>home", "not well-formed"),
        ("<g>" * 101 + "</g>" * 101, "nested more than 100"),
    ):
        with pytest.raises(SeqportError, match=f"line 1: .*{cause}"):
            translator.translate([bad], markup="xml")


def test_a_term_is_left_to_the_model_and_then_forced(any_text):
    given = {"glossary": {"green tea": "Grüntee", "tea": "Tee", "Bill": "Bill"}}
    assert sentences_of(any_text, "Green tea, tea, teas, a bill", **given) == [
        "Green tea, tea, teas, a bill",
        "Grüntee, Tee, teas, a bill",
        "X1, X2, teas, a bill",  # since this model only repeated that
    ]
    result = translate_with(
        any_text, lambda text: text.replace("Tee", "tea"), "I like tea.", **given
    )
    assert result.text == "I like Tee."


@pytest.mark.parametrize(
    "content",
    [
        "tea\t抹茶\n",
        "\ufeffen,zh\r\ntea,抹茶\r\n",
        "Chinese;English\n抹茶;tea",
        "source\ttarget\n\ntea\t抹茶\t\n",
    ],
)
def test_a_glossary_as_people_save_it(cli, bundle, tmp_path, content):
    (path := tmp_path / "terms").write_bytes(content.encode())
    assert "抹茶" in cli("translate", bundle, "--glossary", path, stdin=b"I like tea.").out


@pytest.mark.parametrize(
    ("content", "cause"), [("a\tb\na\tc", "line 2: 'a' already"), ("a\tb\tc", "two columns")]
)
def test_a_doubtful_glossary_is_refused(cli, bundle, tmp_path, content, cause):
    (path := tmp_path / "terms").write_text(content)
    assert cli("translate", bundle, "--glossary", path).refused(path, cause)


@pytest.mark.parametrize(
    ("source", "read"),
    [
        ("There are 10<sup>6</sup> cells of H<sub>2</sub>O.", ["There are X1 cells of X2."]),
        ('See the terms<sup><a href="#1">1</a></sup> now.', ["See the terms now."]),
        ("Now <s>49</s><b>39</b> euros", ["Now 49 39 euros"]),
        ("<span>Total</span><span>25</span>", ["Total 25"]),
        ("<b>H</b>ello", ["Hello"]),
        ('You have <img src="a"> new <i class="icon"></i> mails', ["You have X1 new X2 mails"]),
        ("<nav><a>Home</a> | <a>About us</a></nav>", ["Home", "About us"]),
    ],
)
def test_tags_neither_join_words_nor_change_numbers(any_text, source, read):
    assert sentences_of(any_text, source, markup="html", **SAFE) == read
    echoed = translate_with(any_text, str, source, markup="html", **SAFE).text
    assert sorted(re.findall("<[^>]+>", echoed)) == sorted(re.findall("<[^>]+>", source))
    assert ("10<sup>6</sup>" in echoed) == ("10<sup>" in source)


def test_what_stays_untranslated_or_is_lost_is_flagged(any_text):
    def warnings(model, text, **keywords):
        return translate_with(any_text, model, text, **SAFE, **keywords).warnings

    assert warnings(str, "Empty the cart.", checks=True) == ("not_translated",)
    assert warnings(str, "New York", checks=True) == ()
    assert warnings(str.upper, "{these files were deleted}") == ("not_translated",)
    assert warnings(lambda _: "!", "Only <b>today</b>", markup="html") == ("empty_element",)
