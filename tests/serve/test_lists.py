"""`/translate` with what a page or a spreadsheet holds: mixed languages, numbers, long lines."""

from urllib.parse import urlencode

import pytest

from tests.support.serving import ask, server

CHINESE = "<b>我想喝一杯茶</b> &amp; 一块蛋糕。"


@pytest.fixture(scope="module")
def url(bundle):
    with server(bundle, "--max-new-tokens=12") as process:
        yield f"{process.url}/translate"


@pytest.mark.parametrize("kind", ["text", "html"])
def test_a_text_in_the_target_language_comes_back_as_it_is(url, kind):
    _, alone = ask(url, q="I like tea.", source="en", target="zh", format=kind)
    status, answer = ask(url, q=[CHINESE, "I like tea.", "你好"], target="zh", format=kind)
    assert (status, answer["translatedText"]) == (200, [CHINESE, alone["translatedText"], "你好"])
    assert [each["language"] for each in answer["detectedLanguage"]] == ["zh", "en", "zh"]
    for source, target in ("zh", "zh"), ("zh-CN", "zh-Hans"), ("en", "en-GB"):
        answer = ask(url, q=CHINESE, source=source, target=target, format=kind, alternatives=2)
        assert answer == (200, {"translatedText": CHINESE, "alternatives": []})


def test_only_a_served_language_comes_back_as_it_is(url):
    for source, target in ("xx", "xx"), ("fr", "fr"), ("zh", "zh-Hant"), ("zh-Hant", "zh"):
        assert ask(url, q="你好", source=source, target=target)[0] == 400
    assert ask(url, q="\ud800", source="zh", target="zh")[0] == 400


def test_a_divided_sentence_is_flagged(url):
    _, answer = ask(url, q=["Go.", "we ate, " * 600], source="en", target="zh")
    assert ["divided" in each for each in answer["warnings"]] == [False, True]


def test_items_and_sentences_have_their_bounds(url):
    assert ask(url, q=["1"] * 4097, target="zh") == (
        413,
        {"error": "more than 4,096 items in one request"},
    )
    assert ask(url.replace("translate", "v1/generate"), input=["1"] * 4097)[0] == 413
    status, answer = ask(url, q=["Go."] * 513, source="en", target="zh")
    assert (status, "512 lines" in answer["error"]) == (413, True)
    form = urlencode({"q": ["你好"] * 4096, "source": "zh", "target": "zh"}, doseq=True)
    assert ask(url, form.encode()) == (200, {"translatedText": ["你好"] * 4096})


def test_the_servers_glossary_applies_to_the_languages_that_it_names(bundle, bundles, tmp_path):
    (path := tmp_path / "terms.csv").write_text("中文,English\n抹茶,tea", encoding="utf-8")
    with server(bundle, bundles("nllb"), "--glossary", path, "--max-new-tokens=12") as process:

        def translated(text, source, target):
            answer = ask(f"{process.url}/translate", q=text, source=source, target=target)
            return answer[1]["translatedText"]

        assert "抹茶" in translated("I like tea.", "en", "zh")
        assert "tea" in translated("抹茶", "zh", "en")
        assert "抹茶" not in translated("I like tea.", "en", "de")


def test_a_glossary_for_no_bundle_stops_the_server(cli, bundle, tmp_path):
    (path := tmp_path / "terms.csv").write_text("English,Deutsch\ntea,Tee")
    assert cli("serve", bundle, "--port=0", "--glossary", path).refused(path, "header")


CELLS = [f"{n * 37:,}.5" for n in range(600)]


@pytest.mark.parametrize("source", ["en", "auto"])
def test_numbers_in_a_list_are_not_counted_as_sentences(url, source):
    status, answer = ask(url, q=[*CELLS, "Go."], source=source, target="zh")
    assert status == 200
    assert answer["translatedText"][:-1] == CELLS


def test_numbers_in_a_table_are_not_counted_as_sentences(url):
    table = f"<table><tr>{''.join(f'<td>{cell}</td>' for cell in CELLS)}</tr></table>"
    answer = ask(url, q=table, source="en", target="zh", format="html")
    assert answer == (200, {"translatedText": table})
