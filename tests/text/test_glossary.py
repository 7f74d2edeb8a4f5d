import unicodedata

import pytest

from seqport import Glossary, SeqportError
from seqport.text import glossary as glossary_module

EN_DE = "en", "de"


def found(given, text, languages=EN_DE):
    matches = Glossary.of(given, languages).find(text, 0, len(text))
    return [(text[start:end], target) for start, end, target in matches]


@pytest.fixture
def saved(tmp_path):
    def save(*lines):
        (path := tmp_path / "terms.csv").write_text("\n".join(lines), encoding="utf-8")
        return path

    return save


@pytest.fixture
def builds(monkeypatch):
    """One entry for each time that terms are indexed."""
    built, terms = [], glossary_module.Terms
    monkeypatch.setattr(glossary_module, "Terms", lambda given: built.append(1) or terms(given))
    return built


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        ("English,Deutsch", EN_DE),
        ("Englisch,Deutsch", EN_DE),
        ("ENGLISH,german", ("eng_Latn", "deu_Latn")),
        ("anglais,allemand", ("en_XX", "de_DE")),
        ("English (US),Deutsch (Schweiz)", EN_DE),
        ("en-GB,de", EN_DE),
        ("eng,deu", EN_DE),
        (unicodedata.normalize("NFD", "English,Français"), ("en", "fr")),
        ("英语,中文", ("en", "zh")),
        ("English,Chinese", ("en", "zho_Hant")),
        ("English,简体中文", ("en", "zho_Hans")),
        ("Simplified Chinese,繁體中文", ("zho_Hans", "zho_Hant")),
        ("Английский,日本語", ("en", "ja")),
        ("Enska,Íslenska", ("en", "is")),
        ("English,Cebuano", ("en", "ceb")),
        ("English,Deutsch", ("en", None)),
        ("English,Deutsch", (None, "de")),
        ("source,Deutsch", EN_DE),
        ("term,translation", (None, None)),
        ("Source term,Target term", EN_DE),
    ],
)
def test_a_header_is_understood_in_either_order(saved, header, languages):
    first, second = header.split(",")
    text = f"{first} {second} tea Tee"
    assert found(saved(header, "tea,Tee"), text, languages) == [("tea", "Tee")]
    assert found(saved(f"{second},{first}", "Tee,tea"), text, languages) == [("tea", "Tee")]


@pytest.mark.parametrize("row", ["English,Englisch", "cat,kat", "Polish,Politur", "add-on,add-on"])
def test_a_first_term_is_not_taken_for_a_header(saved, row):
    term, target = row.split(",")
    assert found(saved(row, "tea,Tee"), term) == [(term, target)]


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        ("English,Français", EN_DE),
        ("fr,it", EN_DE),
        ("en,zh-TW", ("en", "zh")),
        ("English,Deutsch", (None, None)),
    ],
)
def test_a_header_that_does_not_fit_is_refused_by_name(saved, header, languages):
    first, second = header.split(",")
    glossary = Glossary(saved(header, "tea,Tee"))
    with pytest.raises(SeqportError, match=f"terms.csv: its header, '{first}' and '{second}'"):
        Glossary.of(glossary, languages)


def test_one_file_serves_both_directions_and_is_read_once(saved, builds):
    glossary = Glossary(path := saved("Deutsch,English", "Tee,tea"))
    path.unlink()
    for _ in range(2):
        assert found(glossary, "tea Tee", ("en", "de")) == [("tea", "Tee")]
        assert found(glossary, "tea Tee", ("de", "en")) == [("Tee", "tea")]
    assert len(builds) == 2


@pytest.mark.parametrize("gap", [" ", "  ", "\n", " \r\n  ", "\u00a0", "\u202f", "\u3000"])
def test_a_term_matches_across_a_space_or_a_wrap(gap):
    text = f"power{gap}supply"
    assert found({"power supply": "Netzteil"}, f"\t{text}\n\n") == [(text, "Netzteil")]


@pytest.mark.parametrize("gap", ["\t", " \t ", "\n\n", "\r\n\r\n", "\n \n", "\f", "\u2029", "\n\t"])
def test_a_term_does_not_match_across_layout(gap):
    terms = {"power supply": "Netzteil", "power": "Strom", "电源": "Netzteil"}
    assert found(terms, f"power{gap}supply 电{gap}源") == [("power", "Strom")]


@pytest.mark.parametrize(
    "spellings",
    [
        ("user's guide", "user’s guide", "userʼs guide"),
        ("e-mail", "e‐mail", "e‑mail", "e–mail"),
        ("password", "pass\u00adword", "pass\u200bword"),
        *((word, unicodedata.normalize("NFD", word)) for word in ("café", "한국", "ガス")),
    ],
)
def test_spellings_match_each_other(spellings):
    for term in spellings:
        for typed in *spellings, *map(str.upper, spellings):
            assert found({term: "X"}, f"é “{typed}”") == [(typed, "X")]


def test_what_only_looks_like_a_term_is_left():
    assert found({"well-known": "X", "cafe": "Y"}, "well - known, well – known, cafe\u0301") == []
    assert list(Glossary({"tea": "Tee"}).find("tea tea tea", 3, 8)) == [(4, 7, "Tee")]


def test_a_dict_is_built_once_and_never_stale(builds):
    terms = {"oolong": "Tee"}
    assert found(terms, "oolong") == found(dict(terms), "oolong") == [("oolong", "Tee")]
    assert len(builds) == 1
    copy = Glossary(terms)
    terms["oolong"] = "Tea"
    assert found(terms, "oolong") == [("oolong", "Tea")]
    terms["sencha"] = terms.pop("oolong")
    assert found(terms, "oolong sencha") == [("sencha", "Tea")]
    assert found(copy, "oolong sencha") == [("oolong", "Tee")]


def test_a_path_is_built_once_and_never_stale(saved, builds):
    path = saved("tea,Tee")
    assert found(path, "tea") == found(str(path), "tea") == [("tea", "Tee")]
    assert len(builds) == 1
    assert found(saved("tea,Cha"), "tea") == [("tea", "Cha")]


@pytest.mark.parametrize("given", [5, ["a"], {"a": ["b"]}, {1: "b"}, {"a": " "}, "no/such.csv"])
def test_what_is_no_glossary_is_refused(given):
    for build in Glossary, lambda given: Glossary.of(given, EN_DE):
        with pytest.raises(SeqportError):
            build(given)


def test_a_translator_takes_one(translator, saved):
    for glossary in Glossary({"tea": "抹茶"}), Glossary(saved("中文,English", "抹茶,tea")):
        assert "抹茶" in translator.translate(["I like tea."], glossary=glossary)[0].text


def test_a_translation_saved_with_decomposed_accents_is_composed():
    assert found({"house": "Geba\u0308ude"}, "a house") == [("house", "Geb\u00e4ude")]
