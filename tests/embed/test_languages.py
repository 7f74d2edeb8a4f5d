"""C and JavaScript choose the languages that Python chooses, and refuse those that it refuses."""

import dataclasses
import json

import pytest

from seqport.bundle.manifest import Languages, Manifest
from seqport.errors import SeqportError
from seqport.text.codec import Codec
from seqport.text.languages import aliases_of, closest
from tests.support import bundles as altering
from tests.support.embedding import output
from tests.support.paths import ROOT

SPELLINGS = """
    de deu ger DE en eng fr fre pt por zh zho chi cmn yue zt pb ja jap sr srp sh fa pes he iw no
    nb nn ar arb az uz pa tl fil tw sw xx
""".split()  # noqa: SIM905
ENDINGS = """
    -DE _AT -BR -PT -TW -HK -CN -US -GB -UK -IR -AF -ME -PK _XX -419 -158 _Latn -Cyrl -Arab -Hans
    -hant -Hans-CN -Hant-CN -Hans-TW -Latn-RS -Latn-BR -1996 -CH-1901 -TW-u-nu-hanidec -x-formal
    - --DE -DE-DE -DE-Latn -Ü .UTF-8 -x
""".split()  # noqa: SIM905
ODD = "", " ", "de\n", "und", "German", "zh-yue", "zh-cmn-Hant", "no-nynorsk", "prs", "__proto__"
CODES = [None, *ODD, *(each + ending for each in SPELLINGS for ending in ("", *ENDINGS))]
TAGS = ">>yue<<", ">>cmn<<", ">>zh<<", ">>YUE<<", ">><<", ">>yue", "<2ja>", "<2zh_Hant>", "<2jpn>"
DRIVERS = {
    "embed": [ROOT / "build/embed-sanitized/languages"],
    "js": ["node", ROOT / "embed/js/test/languages.js"],
}
MULTILINGUAL = "nllb", "m2m100", "mbart50", "marian", "madlad"


@pytest.fixture(params=[pytest.param(name, marks=getattr(pytest.mark, name)) for name in DRIVERS])
def driver(request):
    """Gives the answer to each [source_lang, target_lang, text], or None if it is refused."""

    def answers(bundle, calls):
        found = json.loads(output(*DRIVERS[request.param], bundle, text=json.dumps(calls)))
        return [None if isinstance(each, str) else each for each in found]

    return answers


def from_python(usual, source, target, text):
    manifest = usual.manifest
    try:
        options = manifest.search.replace(source_lang=source, target_lang=target)
        codec, options = usual.for_languages(options)
        ids = codec.encode(text).ids
    except SeqportError:
        return None
    table, tag = manifest.language_table, codec.split_tag(text)[0]
    target = codec.language_of(tag) if tag else target
    return {
        "source_lang": closest(source, table.source) if source else manifest.source_lang,
        "target_lang": closest(target, table.target) if target else manifest.target_lang,
        "source_ids": ids,
        "start": codec.special.start,
        "forced_first_id": options.forced_first_id,
    }


def assert_as_python(driver, bundle, codes):
    manifest = Manifest.read(bundle)
    codec = Codec({name: (bundle / name).read_bytes() for name in manifest.files}, manifest)
    table = manifest.language_table
    source, target = (next(iter(side), None) for side in (table.source, table.target))
    codes = [*codes, *table.source, *table.target]
    calls = [
        *((code, target, "Hi") for code in codes),
        *((source, code, "Hi") for code in codes),
        *((source, target, f"{tag} Hi") for tag in TAGS),
    ]
    expected = [from_python(codec, *call) for call in calls]
    assert any(expected)
    assert not all(expected)
    answers = zip(calls, driver(bundle, calls), expected, strict=True)
    assert [(call, got, wanted) for call, got, wanted in answers if got != wanted] == []


def with_languages(bundle, folder, **changes):
    manifest = dataclasses.replace(Manifest.read(bundle), **changes)
    table, copy = manifest.language_table, altering.copy(bundle, folder)
    altering.reseal(copy, manifest, language_aliases=aliases_of(table.source, table.target))
    return copy


@pytest.mark.parametrize("name", [*MULTILINGUAL, "en-zh", "t5"])
def test_a_grid_of_codes(driver, bundles, name):
    assert_as_python(driver, bundles(name), CODES)


@pytest.mark.parametrize("pair", ["en de", "en-US en-GB", "pt pt_BR", "sr zh-TW", "German Klingon"])
def test_fixed_languages(driver, bundle, tmp_path, pair):
    source, target = pair.split()
    copy = with_languages(bundle, tmp_path, source_lang=source, target_lang=target)
    assert_as_python(driver, copy, CODES)


def test_tags_that_differ_only_in_script_or_region(driver, bundle, tmp_path):
    codes = "pt_BR por prs_Arab pes_Arab srp_Cyrl zho_Hans zh_HK zho_Hant yue no tl fil en zh"
    languages = Languages({code: i for i, code in enumerate(codes.split(), 9)}, "first", "start")
    copy = with_languages(bundle, tmp_path, languages=languages)
    assert_as_python(driver, copy, CODES)
    chosen = {"pt-BR": "pt_BR", "pt-PT": "por", "fa-IR": "pes_Arab", "fa-AF": "prs_Arab"}
    chosen |= {"zh-TW": "zho_Hant", "zh-Hant-HK": "zh_HK", "sr": "srp_Cyrl", "sr-Latn": None}
    answers = driver(copy, [("en", code, "Hi") for code in chosen])
    assert [each and each["target_lang"] for each in answers] == list(chosen.values())


def test_a_bundle_with_many_sources_and_no_target(driver, bundles, tmp_path):
    untagged = dataclasses.replace(Manifest.read(bundles("marian")).special_ids, before_source=())
    changes = {"source_lang": None, "target_lang": None, "source_langs": ("de", "nld")}
    copy = with_languages(bundles("marian"), tmp_path, special_ids=untagged, **changes)
    assert_as_python(driver, copy, CODES)
    calls = (None, None, "Hi"), ("fr", "yue", "Hi"), (None, None, ">>yue<< Hi"), ("nl", "yue", "Hi")
    assert [bool(each) for each in driver(copy, calls)] == [False, False, True, True]


@pytest.mark.parametrize("name", [*MULTILINGUAL, "en-zh"])
def test_format_3_takes_the_models_own_codes(driver, bundles, tmp_path, name):
    altering.as_format_3(copy := altering.copy(bundles(name), tmp_path))
    assert_as_python(driver, copy, [None, "xx"])


def test_format_3_with_a_tag_as_the_start_id(driver, bundle, tmp_path):
    languages = Languages({"en": 9, "zh": 10}, "last", "start")
    altering.as_format_3(copy := with_languages(bundle, tmp_path, languages=languages))
    assert_as_python(driver, copy, [None, "xx"])
