"""LibreTranslate's `/translate_file`, and the limits on what it keeps."""

import asyncio
import json
import re

import pytest

from seqport.errors import TooLarge
from seqport.serve.downloads import Downloads
from tests.support.paths import FIXTURES, SAMPLE
from tests.support.serving import DIRECT, ask, server

PAGE = (FIXTURES / "files/page.html").read_bytes()


@pytest.fixture(scope="module")
def url(bundle):
    limits = "--max-lines=8", "--max-body-bytes=1000", "--max-file-bytes=20000"
    with server(bundle, "--api-key=k", *limits) as process:
        yield process.url


def upload(url, name, content, **changes):
    fields = {"source": "en", "target": "zh", "api_key": "k"} | changes
    parts = [(f'name="{key}"', value.encode()) for key, value in fields.items()]
    parts += [(f'name="file"; filename="{name}"', content)] if name else []
    body = b"".join(
        f"--edge\r\nContent-Disposition: form-data; {header}\r\n\r\n".encode() + value + b"\r\n"
        for header, value in parts
    )
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    return ask(f"{url}/translate_file", body + b"--edge--\r\n", headers)


def test_a_file_is_translated_as_the_library_does(url, translator, tmp_path):
    (source := tmp_path / "a.json").write_text(json.dumps(SAMPLE))  # over the other two limits
    flagged = translator.translate_file(source, tmp_path / "out").flagged
    status, answer = upload(url, "a.json", source.read_bytes(), source="auto")
    assert status == 200
    assert ask(answer["translatedFileUrl"]) == (200, (tmp_path / "out").read_text(encoding="utf-8"))
    assert [each["place"] for each in answer.get("warnings", [])] == [f.place for f in flagged]
    assert ".json" in ask(f"{url}/frontend/settings")[1]["supportedFilesFormat"]


def test_a_download_is_secret_and_never_shown_as_a_page(url):
    first, second = (upload(url, "../é a;.html", PAGE)[1]["translatedFileUrl"] for _ in range(2))
    token = re.fullmatch(rf"{url}/download_file/([0-9a-f]{{32}})\._a_\.html", first)[1]
    assert token not in second
    with DIRECT.open(first) as reply:
        assert reply.headers["Content-Disposition"] == 'attachment; filename="_a_.html"'
        assert reply.headers["Content-Type"] == "application/octet-stream"
    assert ask(first.replace(token, "0" * 32))[0] == 404
    assert token not in ask(f"{url}/metrics")[1]


@pytest.mark.parametrize(
    ("name", "content", "fields", "status", "cause"),
    [
        ("a.html", PAGE, {"api_key": "x"}, 403, "key"),
        ("a.docx", b"PK", {}, 400, "not supported"),
        (None, b"", {}, 400, "file"),
        ("a.html", PAGE, {"target": "fr"}, 400, "not supported"),
        ("a.json", b'{\n"a" 1}', {}, 400, "line 2"),
        ("a.txt", b"a" * 20001, {}, 413, "20,000 bytes"),
        ("a.txt", b"a" * 22000, {}, 413, "body"),
        ("a.txt", b"Go home. " * 9, {}, 413, "more than 8"),
    ],
    ids=range(8),
)
def test_refusals(url, name, content, fields, status, cause):
    found, answer = upload(url, name, content, **fields)
    assert (found, cause in answer["error"]) == (status, True), answer


def test_downloads_have_a_total_size_and_an_age():
    async def run():
        downloads = Downloads(max_bytes=25_000, seconds=0.01)
        names = [downloads.add("a.txt", b"a" * 10_000) for _ in range(3)]
        with pytest.raises(TooLarge):
            downloads.add("a.txt", b"a" * 25_000)
        assert [bool(downloads.get(name)) for name in names] == [False, True, True]
        await asyncio.sleep(0.05)
        assert not any(map(downloads.get, names))

    asyncio.run(run())
