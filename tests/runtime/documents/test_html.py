"""HTML as people write it: tags inside numbers, end tags left out, and template code."""

import random
import re

import pytest

from seqport import Translator
from seqport.runtime.documents.markup.parsing import parse
from seqport.runtime.documents.markup.roles import as_read
from tests.support.scripted import sentences_of, translate_with


def rewritten(translator, page, seed=0):
    """The page after a model that turns tea into milk, and keeps every other word."""

    def model(text):
        return text.replace("tea", "milk")

    return translate_with(translator, model, page, seed, markup="html").text


@pytest.mark.parametrize(
    "code",
    [
        "555<mark>01</mark>23",
        "<mark>555</mark>0123",
        "555<b><i>0123</i></b>",
        "555<mark>0</mark><mark>1</mark>23",
        "555-<b>01</b>23",
        "3.<b>14</b>15",
        "1<span>,</span>000",
        "555<wbr>0123",
        "555<!-- area -->0123",
        "AB<mark>12</mark>CD",
        "v1<b>2</b>",
        "9f<mark>ace0</mark>1b",
        "٥٥<b>١</b>٢",
    ],
)
def test_tags_inside_a_code_stay_where_they_are(translator, code):
    for seed in range(4):
        page = f"<p>Order tea on {code} now.</p>"
        assert rewritten(translator, page, seed) == page.replace("tea", "milk")


def test_a_number_stays_whole_where_an_element_ends_inside_it(translator):
    for seed in range(4):
        output = rewritten(translator, "<b>Order tea on 555</b>0123 now.", seed)
        assert re.sub("</?b>", "", output) == "Order milk on 5550123 now."


@pytest.mark.parametrize(
    ("page", "read"),
    [
        ("Now <s>49</s><b>39</b> euros", "Now 49 39 euros"),
        ("Now <del>49</del>39 euros", "Now 49 39 euros"),
        ("Now <i>49</i><b>39</b> euros", "Now 49 39 euros"),
        ('Now 49<img src="arrow">39 euros', "Now 49 39 euros"),
        ("Total<b>25</b>", "Total 25"),
        ("A <b>5</b>-year plan", "A 5-year plan"),
        ("The <b>3</b>rd day", "The 3rd day"),
    ],
)
def test_words_and_separate_numbers_are_no_code(translator, page, read):
    assert sentences_of(translator, page, markup="html") == [read]


@pytest.mark.parametrize(
    "page",
    [
        "<ul><li NO>KEPT<li>tea</ul>tea",
        "<ul><li>tea<li NO>KEPT <b>KEPT</b></ul>tea",
        "<ul><li NO>KEPT<ul><li>KEPT<li>KEPT</ul>KEPT<li>tea</li></ul>",
        "<li NO><p>KEPT<p><b>KEPT<li>tea",
        "<li NO>KEPT<ol><li>KEPT<li>KEPT",
        "<li NO>KEPT</ul>tea",
        "<p NO>KEPT<br>KEPT<p>tea<p NO>KEPT<div>tea</div>",
        "<div><p NO>KEPT</div>tea",
        "<p NO>KEPT<hr>tea",
        "tea<p NO>KEPT &amp KEPT &",
        "<p NO>KEPT<p NO>KEPT<p>tea",
        "<dl><dt NO>KEPT<dd>tea<dt>tea<dd NO>KEPT</dl>tea",
        "<table><tr><td NO>KEPT<td>tea<tr NO><th>KEPT<td>KEPT<tr><td>tea</table>",
        "<table><tr><td NO><table><tr><td>KEPT</table>KEPT<td>tea</table>",
        "<table><caption NO>KEPT<thead NO><tr><th>KEPT<tbody><tr><td>tea</table>",
        "<table><tr><td><ul><li NO>KEPT<td>tea</table>",
        "<select><option NO>KEPT<option>tea<optgroup NO><option>KEPT<optgroup><option>tea</select>",
        "<html><head NO><title>KEPT</title><body>tea",
        "<html><title>tea</title><body NO><p>KEPT<p>KEPT",
        "<p><span NO>KEPT<p>tea",
        "<p>tea</p><img NO><p>tea</p>",
    ],
)
@pytest.mark.parametrize("attribute", ['translate="no"', "class=notranslate"])
def test_an_untranslated_element_ends_where_html_implies(translator, page, attribute):
    page = page.replace("NO", attribute)
    expected = page.replace("tea", "milk").replace("KEPT", "tea")
    assert rewritten(translator, page.replace("KEPT", "tea")) == expected


def test_a_ruby_annotation_needs_no_end_tag(translator):
    page = '<ruby>tea<rt translate="no">green<rt>leaves</ruby>'
    read = " ".join(sentences_of(translator, page, markup="html"))
    assert ("green" in read, "leaves" in read) == (False, True)


CODE = [
    "{% if a > 1 %}",
    "{%- for x in a if x<b and y>c -%}",
    '{% include "a&b.html" %}',
    "{{ a && b }}",
    '{{ a < b ? "<i>" : "&amp;" }}',
    "{{{ a > b }}}",
    "{{#if a}}",
    "{# a > b #}",
    "<?php $a->b ?>",
    '<?php if ($a > 1) {\n  echo "<p>";\n} ?>',
    '<?= $a["b"]->c ?>',
    "<% if a > 1 && b %>",
    "<%= a % 2 > 0 %>",
]


@pytest.mark.parametrize("code", CODE)
@pytest.mark.parametrize(
    "page",
    [
        "<p>I like tea &amp; cake. CODE</p>",
        "CODE<p>I like tea.</p>\nCODE",
        '<p title="CODE">I like tea.</p>',
        "<p CODE id=a>I like tea.</p>",
        "<script>a = CODE;</script><pre>CODE</pre>I like tea.",
    ],
)
def test_template_code_comes_back_as_typed(translator, page, code):
    page = page.replace("CODE", code)
    assert rewritten(translator, page) == page.replace("tea", "milk")


@pytest.mark.parametrize("code", CODE)
def test_template_code_inside_a_sentence_comes_back_once(translator, code):
    before, after = rewritten(translator, f"<p>I like {code} tea &amp; cake.</p>").split(code)
    assert (before + after).split() == ["<p>I", "like", "milk", "&amp;", "cake.</p>"]


@pytest.mark.parametrize(
    ("page", "read"),
    [
        ("Hello <?= $user->name ?>, sit down.", ["Hello X1, sit down."]),
        ("Hello {{ end_date }} again.", ["Hello X1 again."]),
        ("Sit {# a > b #}down.", ["Sit down."]),
        ("<b>{% if a > 1 %}Many{% else %}One{% endif %}</b>", ["Many", "One"]),
        ("{{#if a}}Many{{else}}One{{/if}}", ["Many", "One"]),
        ("<?php if ($a): ?>Many<?php else: ?>One<?php endif ?>", ["Many", "One"]),
        ("Sit down.<?php $a->b(); echo 'no end';", ["Sit down."]),
    ],
)
def test_a_value_is_a_word_and_branches_are_apart(bundles, page, read):
    translator = Translator(bundles("byt5"), "cpu")  # it can spell any stand-in
    found = sentences_of(translator, page, markup="html", split_sentences=True, protect=True)
    assert [sentence.removesuffix("X1").strip() for sentence in found] == read


def test_an_opening_mark_alone_is_text(translator):
    page = "<p>{{ tea</p><p>tea {% tea</p><p>tea</p>"
    assert rewritten(translator, page) == page.replace("tea", "milk")


@pytest.mark.parametrize("seed", range(3))
def test_reading_loses_nothing_and_leaves_tags_nested(seed):
    parts = [
        *("<b>", "</b>", "<mark>", "</mark>", "<s>", "</s>", "<wbr>", "<p>", "</p>", "<ul>"),
        *("</ul>", "<li>", "<td>", "<li translate=no>", "<p translate=no>", "<i translate=no>"),
        *("1", "23", "A", "tea", "-", " ", "\n", *CODE),
    ]
    rng = random.Random(seed)
    for _ in range(1000):
        page = "".join(rng.choices(parts, k=rng.randrange(25)))
        items = list(as_read(parse(page, "html").items))
        assert "".join(item.raw for item in items).replace(" ", "") == page.replace(" ", "")
        opened = []
        for item in items:
            if item.kind == "open":
                opened.append(item.name)
            elif item.kind == "close":
                assert opened.pop() == item.name, page
        assert not opened, page
