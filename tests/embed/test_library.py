"""libseqport against the Python driver, which is itself held to eager PyTorch."""

import json
import random
import re

import pytest

import seqport
from seqport import Translator
from seqport.bundle.manifest import Manifest
from seqport.pipeline import export
from seqport.runtime.selftest import Case, SelfTest
from seqport.text.lines import one_line
from tests.support import bundles as altering
from tests.support import families, fine_tunes, tiny
from tests.support.embedding import BUILD, TOOL, from_c, output, run
from tests.support.families import FAMILIES, LANGUAGES
from tests.support.paths import FIXTURES, ROOT, SAMPLE, SEVERAL_SENTENCES
from tests.support.searching import option_grid
from tests.support.shell import BROKEN_STREAMS, converse

pytestmark = pytest.mark.embed

SANITIZED = ROOT / "build/embed-sanitized"
LINES = [
    *SAMPLE[:30],
    "",
    " ",
    *families.CHINESE,
    "Größe 12,5 € 🙂 </s> <pad> >>x",
    "a\u2028b",
    "\u200b",
    "\x85",
]


def refusal(*command, **settings):
    done = run(*command, "--device", "cpu", **settings)
    [line] = done.stderr.decode().splitlines()
    assert done.returncode == 2, line
    return line


@pytest.mark.parametrize(
    ("name", "precision"),
    [(name, "fp32") for name in FAMILIES]
    + [("en-zh", precision) for precision in ("fp32", "int8", "fp16")],
)
def test_the_self_test_passes_and_text_is_pythons(bundles, name, precision):
    bundle, languages = bundles(name, precision), LANGUAGES.get(name, {})
    assert json.loads((bundle / "selftest.json").read_bytes())["cases"]
    assert "self-test passes on cpu" in output(TOOL, bundle, "--check")
    lines = ["4 9\u300017", "30"] if name.startswith("torch") else LINES
    flags = [
        word for key, code in languages.items() for word in (f"--{key.replace('_', '-')}", code)
    ]
    for beams in 1, 4:
        results = Translator(bundle, "cpu").translate(
            lines, beams=beams, max_new_tokens=30, raw=True, **languages
        )
        got = from_c(bundle, lines, "--beams", beams, "--max-new-tokens", 30, "--raw", *flags)
        assert got == [one_line(result.text).replace("\0", "\ufffd") for result in results]


@pytest.mark.parametrize("family", ["marian", "mbart50", "byt5", "bart"])
def test_added_tokens_are_pythons(checkpoints, tmp_path, family):
    model, bundle = (
        fine_tunes.with_added_tokens(checkpoints(family), tmp_path / "model"),
        tmp_path / "b",
    )
    manifest = export(model, bundle, device="cpu", **FAMILIES[family][1]).manifest
    [*_, formal, word] = (token.id for token in manifest.target_vocabulary.added_tokens)
    search = manifest.search.replace(
        forced_first_id=formal, forced_last_id=word, min_new_tokens=5, max_new_tokens=5
    )
    if family != "mbart50":  # whose first token is its language
        altering.reseal(bundle, manifest, search=search)
    for flags in [], ["--keep-special-tokens"]:
        results = Translator(bundle).translate(
            fine_tunes.LINES, raw=True, keep_special_tokens=bool(flags)
        )
        assert from_c(bundle, fine_tunes.LINES, "--raw", *flags) == [
            one_line(r.text) for r in results
        ]
        assert ("<formal>" in results[0].text) == (bool(flags) and family != "mbart50")


@pytest.mark.parametrize(
    "stored", sorted(FIXTURES.glob("formats/*/*[0-9]")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_every_stored_format_opens(stored):
    assert "self-test passes on cpu" in output(TOOL, stored, "--check", "--device", "cpu")


def test_beams_add_up_in_pythons_order(bundles, tmp_path):
    """If the two placed a slot differently, int8 would round some sum the other way."""
    bundle, cases = altering.copy(bundles("en-zh", "int8"), tmp_path), []
    translator = Translator(bundle, "cpu")
    for text, result in zip(
        SAMPLE, translator.translate(SAMPLE, beams=4, max_new_tokens=30), strict=True
    ):
        source, ids = tuple(translator.codec.encode(text).ids), tuple(result.token_ids)
        cases.append(Case(text, source, 4, 30, ids, result.text, result.score, 1e-6, None, None))
    SelfTest(tuple(cases)).write(bundle)
    altering.reseal(bundle, translator.manifest)
    assert "self-test passes" in output(TOOL, bundle, "--check")


@pytest.mark.parametrize("seed", range(20))
def test_every_search_default_is_honoured(bundles, tmp_path, seed):
    bundle, sources = (
        altering.copy(bundles("bart" if seed % 2 else "t5"), tmp_path),
        tiny.sources(7, 90),
    )
    translator = Translator(bundle, "cpu")
    usual = [result.token_ids for result in translator.translate(sources, max_new_tokens=9)]
    options = option_grid(
        random.Random(seed), usual, translator.manifest.special_ids.end[0]
    ).replace(target_prefix=())
    altering.reseal(bundle, translator.manifest, search=options)
    got = from_c(bundle, (" ".join(map(str, ids)) for ids in sources), "--ids")
    assert [list(map(int, line.split())) for line in got] == [
        r.token_ids for r in translator.translate(sources, options)
    ]


@pytest.mark.parametrize("change", [{"sample": True}, {"target_prefix": (5,)}])
def test_or_refused_by_name(bundle, tmp_path, change):
    manifest = Manifest.read(copy := altering.copy(bundle, tmp_path))
    altering.reseal(copy, manifest, search=manifest.search.replace(**change))
    assert next(iter(change)) in refusal(TOOL, copy, text="Hello")


def test_the_self_test_finds_wrong_arithmetic(bundle, tmp_path):
    with altering.editing(copy := altering.copy(bundle, tmp_path), "decoder.onnx") as graph:
        altering.rewrite_weight(graph, "generator.linear.weight", lambda weight: weight * 0.9)
    assert run(TOOL, copy, "--check").returncode == 1


def test_the_filter_reads_files_as_people_save_them(bundle):
    clean = output(TOOL, bundle, text="Go.\n\nStop.\n")
    assert output(TOOL, bundle, text="\ufeffGo.\r\n\r\nStop.") == clean
    for text, cause in (
        (b"Go.\ncaf\xe9", "line 2: not valid UTF-8"),
        ("Go.".encode("utf-16"), "line 1"),
        (b"a" * 2**21, "bytes"),
        (b"Go.\rStop.\r", "CR alone"),
        (b"a\rb\rc\n", "CR alone"),
    ):
        assert cause in refusal(TOOL, bundle, text=text)


def test_the_filter_answers_a_pipe_as_lines_arrive(bundle, translator):
    expected = [result.text for result in translator.translate(SAMPLE[:3])]
    assert converse([TOOL, bundle, "--device", "cpu"], SAMPLE[:3]) == expected


@pytest.mark.parametrize(("redirection", "cause"), BROKEN_STREAMS)
def test_the_filter_names_a_broken_stream(bundle, redirection, cause):
    assert cause in refusal("sh", "-c", f'"$@" {redirection}', "sh", TOOL, bundle, text="Hi")


@pytest.mark.parametrize("line", ["3 7 -", "3 7 99999999999999999999", "3 x 7"])
def test_the_filter_refuses_what_is_not_ids(bundle, line):
    assert "a line is ids" in refusal(TOOL, bundle, "--ids", text=line)


def test_it_exports_its_own_names_and_needs_no_python():
    symbols = output("nm", "-D", "--defined-only", "--format=just-symbols", BUILD / "libseqport.so")
    header = (ROOT / "embed/include/seqport.h").read_text()
    assert set(symbols.split()) == set(re.findall(r"\b(seqport_\w+)\(", header))
    assert "python" not in output("ldd", TOOL).lower()


def test_misuse_threads_and_overwritten_files_under_the_sanitizers(bundle, bundles, tmp_path):
    fp32, int8 = altering.copy(bundle, tmp_path), bundles("en-zh", "int8")
    assert output(SANITIZED / "misuse", fp32, int8) == "survived\n"


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_what_a_service_needs_under_the_sanitizers(bundles, precision):
    assert output(SANITIZED / "service", bundles("en-zh", precision)) == f"{seqport.__version__}\n"


@pytest.mark.parametrize(
    "family",
    [
        f if f in ("t5", "bart", "marian") else pytest.param(f, marks=pytest.mark.full)
        for f in FAMILIES
    ],
)
def test_the_kernels_under_the_sanitizers(bundles, family):
    tool, sources = SANITIZED / "seqport-translate", tiny.sources(9, 60)
    flags = [
        word
        for key, code in LANGUAGES.get(family, {}).items()
        for word in (f"--{key.replace('_', '-')}", code)
    ]
    text = "".join(" ".join(map(str, ids)) + "\n" for ids in sources)
    flags += "--ids", "--beams", 3, "--max-new-tokens", 13
    assert output(tool, bundles(family, "int8"), *flags, text=text) == output(
        TOOL, bundles(family, "int8"), *flags, text=text
    )


def test_sentences_are_split_and_joined_as_in_python(bundle, translator):
    lines = SEVERAL_SENTENCES
    assert from_c(bundle, lines) == [result.text for result in translator.translate(lines)]
    done = run(TOOL, bundle, "--no-protect", text="I like \u2603.")
    assert b"warning: line 1: unknown_source_character" in done.stderr


def test_a_flags_value_may_follow_an_equals_sign(bundle, translator):
    [expected] = translator.translate(SAMPLE[:1], max_new_tokens=2)
    assert output(TOOL, bundle, "--max-new-tokens=2", text=SAMPLE[0]) == expected.text + "\n"
    for flag in "--raw=perhaps", "--beams=2x", "--beams=99999999999", "--bems=2", "second-bundle":
        assert "see --help" in refusal(TOOL, bundle, flag)


def test_spans_are_protected_as_in_python(bundle, translator):
    lines = ["Ask {name} about %s.", "I like tea. See https://example.com/?lang=en now."]
    for flags, protect in ([], None), (["--no-protect"], False), (["--protect=te."], ["te."]):
        expected = translator.translate(lines, protect=protect)
        assert from_c(bundle, lines, *flags) == [result.text for result in expected]
    assert "not a regular expression" in refusal(TOOL, bundle, "--protect", "(", text="Hi")
    assert "cannot be used with raw" in refusal(TOOL, bundle, "--protect=a", "--raw", text="Hi")


def test_long_odd_texts_are_read_whole(bundle):
    """In quadratic time, these would not end."""
    units = ".", "1. ", "! ", "  1", "。", ") ", ".[1]", "{", "<1>", "%s ", "1,", "*1 ", "`1 ", "😀"
    lines = [unit * (2**19 // len(unit.encode())) for unit in units]
    assert from_c(bundle, lines) == lines


def test_no_temporary_folder_is_needed_and_nothing_is_left(bundle, tmp_path):
    for folder in tmp_path, tmp_path / "absent":
        assert "self-test passes" in output(TOOL, bundle, "--check", TMPDIR=folder)
        assert not list(tmp_path.iterdir())


def test_a_self_test_without_cases_does_not_pass(bundle, translator, tmp_path):
    SelfTest(()).write(copy := altering.copy(bundle, tmp_path))
    altering.reseal(copy, translator.manifest)
    assert "no cases" in refusal(TOOL, copy, "--check")


def at(*path, value):
    def damage(bundle):
        *parents, last = path
        data = part = json.loads((bundle / "manifest.json").read_bytes())
        for key in parents:
            part = part[key]
        part[last] = value
        (bundle / "manifest.json").write_text(json.dumps(data))

    return damage


def rewritten(name, change):
    return lambda bundle: (bundle / name).write_bytes(change((bundle / name).read_bytes()))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (rewritten("weights.bin", lambda data: data[:-1]), "weights.bin: damaged"),
        (rewritten("weights.bin", lambda data: data[::-1]), "SHA-256"),
        (rewritten("manifest.json", lambda data: data[:300]), "manifest.json"),
        (rewritten("manifest.json", lambda data: b"[" * 10**5 + b"]" * 10**5), "manifest.json"),
        (at("format_version", value=99), "newer"),
        (at("files", "../outside", value={"bytes": 1, "sha256": ""}), "inside the bundle"),
        (at("source_vocabulary", "file", value="../bundle/source.model"), "not among its files"),
        (at("target_vocabulary", "file", value="weights.bin"), "not a SentencePiece model"),
        (at("target_vocabulary", "size", value=10**12), "do not fit"),
        (at("special_ids", "start", value=-1), "outside the vocabulary"),
        (at("special_ids", "end", value=[]), "end ids"),
        (at("limits", "source_tokens", value=1e300), "source_tokens"),
        (at("search", "beams", value="four"), "manifest.json"),
        (at("search", "repetition_penalty", value=1e-308), "repetition_penalty"),
        (at("search", "bad_words", value=[[]]), "bad word"),
    ],
)
def test_a_damaged_bundle_under_the_sanitizers(bundle, tmp_path, damage, cause):
    damage(copy := altering.copy(bundle, tmp_path))
    assert cause in refusal(SANITIZED / "seqport-translate", copy, text="Hello")
