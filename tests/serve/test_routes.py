import contextlib
import http.client
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from seqport import Translator
from tests.support.paths import SAMPLE
from tests.support.serving import ask, server

PARAGRAPH = f"{SAMPLE[0]} {SAMPLE[1]}\n\n  {SAMPLE[2]}"


@pytest.fixture(scope="module")
def url(bundle, bundles):
    with server(
        bundle, bundles("t5"), bundles("nllb"), "--max-lines=40", "--max-body-bytes=20000"
    ) as process:
        yield process.url


@pytest.fixture(scope="module")
def texts(translator):
    return [result.text for result in translator.translate(SAMPLE[:40])]


def test_the_real_clients_get_what_the_command_gives(url, cli, bundle, monkeypatch):
    from deep_translator import LibreTranslator
    from libretranslatepy import LibreTranslateAPI

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    expected = cli("translate", bundle, "--split-sentences", stdin=PARAGRAPH.encode()).out[:-1]
    first = LibreTranslateAPI(f"{url}/")
    assert first.translate(PARAGRAPH, "en", "zh") == expected
    assert {"code": "en", "name": "English"}.items() <= next(
        x for x in first.languages() if x["code"] == "en"
    ).items()
    second = LibreTranslator("en", "zh", api_key="unused", use_free_api=False, custom_url=f"{url}/")
    assert second.translate(PARAGRAPH) == expected


def test_json_a_form_and_a_query_string_are_alike(url, texts):
    fields, answer = (
        {"q": SAMPLE[0], "source": "en", "target": "zh", "new": "x"},
        (200, {"translatedText": texts[0]}),
    )
    parts = "".join(
        f'--b\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n'
        for k, v in fields.items()
    )
    assert ask(f"{url}/translate", **fields) == answer
    assert ask(f"{url}/translate", urlencode(fields).encode()) == answer
    assert ask(f"{url}/translate?{urlencode(fields)}", b"") == answer
    assert (
        ask(
            f"{url}/translate",
            f"{parts}--b--".encode(),
            {"Content-Type": "multipart/form-data; boundary=b"},
        )
        == answer
    )
    assert ask(f"{url}/translate", **fields | {"q": [SAMPLE[1], ""]})[1] == {
        "translatedText": [texts[1], ""]
    }


def test_alternatives(url, translator):
    [best] = translator.translate(SAMPLE[:1], beams=3, n_best=3)
    _, answer = ask(f"{url}/translate", q=SAMPLE[0], source="en", target="zh", alternatives=2)
    assert answer == {
        "translatedText": best.text,
        "alternatives": [a.text for a in best.alternatives],
    }


def test_the_pair_picks_the_bundle(url, bundles):
    def answered(**fields):
        return ask(f"{url}/translate", q="Salut", **fields)[1]["translatedText"]

    nllb = Translator(bundles("nllb"))
    for code, own in (
        ("de", "deu_Latn"),
        ("DE-at", "deu_Latn"),
        ("zh-hans", "zho_Hans"),
        ("zh-CN", "zho_Hans"),
        ("zh-Hant", "zho_Hant"),
        ("zt", "zho_Hant"),
        ("zh_TW", "zho_Hant"),
    ):
        [expected] = nllb.translate(["Salut"], source_lang="fra_Latn", target_lang=own)
        assert answered(source="fr-FR", target=code) == expected.text


def test_the_language_is_detected(url):
    texts = ["Je voudrais une tasse de thé, merci beaucoup.", "我想喝一杯茶。", SAMPLE[0]]
    _, answer = ask(f"{url}/translate", q=texts, source="auto", target="de")
    assert [each["language"] for each in answer["detectedLanguage"]] == ["fr", "zh", "en"]
    [found] = ask(f"{url}/detect", q=texts[0])[1]
    assert (found["language"], 50 < found["confidence"] <= 100) == ("fr", True)


def test_what_libretranslates_clients_ask_of_one_bundle(bundle, texts, translator):
    origin = "https://app.example"
    with server(bundle, "--cors-origin", origin) as alone:

        def translate(q, **fields):
            return ask(
                f"{alone.url}/translate", **{"q": q, "source": "auto", "target": "zh"} | fields
            )

        assert translate(SAMPLE[0], source="en-US", target="zh-CN")[1] == {
            "translatedText": texts[0]
        }
        assert translate("Taxi")[1]["detectedLanguage"]["language"] == "en"
        assert translate("你好")[1]["translatedText"] == "你好"
        for refused in "Привет", "Ich möchte bitte eine Tasse Tee und ein Stück Kuchen.":
            assert translate(refused)[0] == 400
        assert translate("Hi", target="zh-Hant")[0] == 400
        page = "<p>I like <b>tea</b>.</p>"
        [expected] = translator.translate([page], markup="html")
        assert translate(page, format="html", alternatives=2)[1]["translatedText"] == expected.text
        assert ask(f"{alone.url}/health") == (200, {"status": "ok"})
        assert ask(f"{alone.url}/frontend/settings")[1]["language"]["target"]["code"] == "zh"
        assert ask(f"{alone.url}/languages")[1] == [
            {"code": "en", "name": "English", "targets": ["zh"]},
            {"code": "zh", "name": "Chinese", "targets": []},
        ]
        assert [allowed_origin(alone.url, o) for o in (origin, "https://x.example")] == [
            origin,
            None,
        ]


def allowed_origin(url, origin):
    connection = http.client.HTTPConnection(urlsplit(url).netloc)
    connection.request(
        "OPTIONS", "/translate", headers={"Origin": origin, "Access-Control-Request-Method": "POST"}
    )
    with contextlib.closing(connection):
        return connection.getresponse().getheader("Access-Control-Allow-Origin")


def test_no_origin_is_allowed_by_default(url):
    assert allowed_origin(url, "https://app.example") is None


def test_the_text_layer_is_a_requests_to_set(url):
    def generate(**fields):
        return ask(f"{url}/v1/generate", input="I like tea {a}.", model="en-zh", **fields)[1]

    assert "{a}" in generate()["results"][0]["text"]
    assert "{a}" not in generate(raw=True)["results"][0]["text"]
    assert "抹茶" in generate(glossary={"tea": "抹茶"})["results"][0]["text"]
    assert generate(alignment=True)["results"][0]["alignment"]
    assert "glossary" in generate(glossary="/etc/hosts")["error"]
    assert "protect" in generate(protect=["(a*)*b"])["error"]


@pytest.mark.parametrize(
    ("route", "fields", "status", "cause"),
    [
        ("translate", {"target": "zh"}, 400, "q"),
        (
            "translate",
            {"q": "a", "source": "en", "target": "zh", "format": "pdf"},
            400,
            "text or html",
        ),
        ("translate", {"q": "a", "source": "en", "target": "xx"}, 400, "not supported"),
        ("translate", {"q": "Go home. " * 41, "source": "en", "target": "zh"}, 413, "40 lines"),
        ("translate", {"q": "a" * 20000, "source": "en", "target": "zh"}, 413, "20,000 bytes"),
        ("v1/generate", {"input": "a" * 20000}, 413, "20,000 bytes"),
        ("v1/generate", {"input": "a"}, 400, "en-zh, t5, nllb"),
        ("v1/generate", {"input": "\ud800", "model": "t5"}, 400, "nicode"),
        ("v1/generate", {"input": [[10**6]], "model": "t5"}, 400, "ids must be"),
        (
            "v1/generate",
            {"input": "a", "model": "t5", "options": {"typical_p": 1}},
            400,
            "typical_p",
        ),
        (
            "v1/generate",
            {"input": "a", "model": "t5", "options": {"beams": 2}, "stream": True},
            400,
            "one beam",
        ),
        *(
            (
                "v1/generate",
                {"input": "a", "model": "t5", "options": {"repetition_penalty": penalty}},
                400,
                "repetition_penalty",
            )
            for penalty in (1e-308, 1e308)
        ),
        ("v1/generate", {"input": "a " * 2000, "model": "t5", "stream": True}, 400, "limit"),
        ("nowhere", {"q": "a"}, 404, "Not Found"),
    ],
)
def test_errors_name_their_cause(url, route, fields, status, cause):
    got, answer = ask(f"{url}/{route}", **fields)
    assert (got, list(answer)) == (status, ["error"])
    assert cause in answer["error"]


def test_a_body_of_unstated_length_is_limited_too(url):
    assert ask(f"{url}/translate", iter([b"q=" + b"a" * 15000] * 2))[0] == 413


def test_our_own_route_has_options_scores_and_streams(url, bundles):
    options, t5 = {"max_new_tokens": 9, "bad_words": [[5, 6]]}, Translator(bundles("t5"))
    [best] = t5.translate(["One. Two."], beams=2, n_best=2, **options)
    _, answer = ask(
        f"{url}/v1/generate",
        input="One. Two.",
        model="t5",
        options=options | {"beams": 2, "n_best": 2},
    )
    [result] = answer["results"]
    assert (result["token_ids"], result["score"]) == (best.token_ids, pytest.approx(best.score))
    assert result["alternatives"][0]["text"] == best.alternatives[0].text
    _, stream = ask(f"{url}/v1/generate", input=SAMPLE[0], model="en-zh", stream=True)
    *tokens, last = (
        json.loads(event.removeprefix("data: ")) for event in stream.split("\n\n")[:-1]
    )
    assert len(tokens) > 3
    assert "".join(event["token"]["text"] for event in tokens) == last["result"]["text"]


def test_the_key_is_needed_and_no_text_is_logged(bundle):
    with server(bundle, "--api-key=sesame") as process:
        address = f"{process.url}/translate?q=confidential&target=zh"
        assert [ask(f"{address}&api_key={key}", b"")[0] for key in ("", "sesam", "sesame")] == [
            403,
            403,
            200,
        ]
        assert ask(f"{process.url}/v1/generate", input="confidential")[0] == 403
        assert (
            ask(
                f"{process.url}/v1/generate",
                None,
                {"Authorization": "Bearer sesame"},
                input="confidential",
            )[0]
            == 200
        )
        assert ask(f"{process.url}/confidential")[0] == 404
        assert "confidential" not in ask(f"{process.url}/metrics")[1]
        process.terminate()
        assert process.stdout.read() == ""


def test_a_taken_port_gets_one_line(url, cli, bundle):
    assert cli("serve", bundle, "--port", urlsplit(url).port).refused("cannot listen")


@pytest.mark.exhaustive
def test_schemathesis_finds_no_server_error(bundle, tmp_path):
    with server(bundle, "--max-new-tokens=8") as process:
        flags = (
            "--checks=not_a_server_error",
            "--max-examples=40",
            "--seed=1",
            "--phases=coverage,fuzzing",
        )
        command = (
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{process.url}/openapi.json",
        )
        done = subprocess.run([*command, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
