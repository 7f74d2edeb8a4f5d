"""Metrics that are programs, or functions of all the lines."""

import json
import statistics
import sys

import pytest

from seqport import SeqportError
from seqport.eval import batch_metric, compare
from tests.support.paths import REFERENCES, ROOT, SAMPLE, SAMPLE_SET

SHORT = [text[:-2] for text in REFERENCES]
# It stands in for COMET's package, and scores an output by its share of the reference's length.
COMET = """
from types import SimpleNamespace
download_model = str

def load_from_checkpoint(path):
    def predict(rows, **settings):
        print("a progress bar")
        return SimpleNamespace(scores=[min(len(r["mt"]) / len(r["ref"]), 1) for r in rows])
    return SimpleNamespace(predict=predict)
"""


@pytest.fixture
def program(tmp_path):
    def command(code, arguments=""):
        (path := tmp_path / "my metric.py").write_text(f"import sys\n{code}", encoding="utf-8")
        return f'own="{sys.executable}" "{path}" {arguments}'

    return command


@pytest.fixture
def comet(tmp_path, monkeypatch):
    (tmp_path / "comet.py").write_text(COMET)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return f'comet="{sys.executable}" "{ROOT}/examples/comet_metric.py"'


def test_the_comet_example_gates_beside_bleu(comet):
    found = compare(REFERENCES, SHORT, SAMPLE, [REFERENCES], metric_command=comet)
    shares = [100 * len(a) / len(b) for a, b in zip(SHORT, REFERENCES, strict=True)]
    assert found.new.scores["comet"].value == pytest.approx(statistics.mean(shares))
    assert found.verdict == "failed on BLEU, chrF, comet"


def test_a_baseline_keeps_a_commands_scores(cli, bundle, comet, tmp_path):
    path = tmp_path / "baseline.json"
    plain = "eval", bundle, *SAMPLE_SET, "--no-eager", "--baseline", path
    command = *plain, "--metric-command", comet
    assert cli(*command, "--update-baseline").status == 0
    stored = json.loads(path.read_bytes())
    assert "comet +0.00" in cli(*command).out
    assert "comet      skip" in cli(*plain).out
    assert cli(*plain, "--metric-command", f"{comet} --other-model").refused("comet signature")
    stored["line_scores"]["comet"] = [score + 3 for score in stored["line_scores"]["comet"]]
    path.write_text(json.dumps(stored))
    outcome = cli(*command)
    assert (outcome.status, "comet -3.00" in outcome.out) == (1, True)


def test_text_reaches_the_program_only_in_files(program, tmp_path):
    sources = [f"$(touch {tmp_path}/x) {{output}}", "two\nlines\u2028here", "; exit 1"]
    code = (
        "import json\n"
        "read = lambda word: open(word.removeprefix('--s='), encoding='utf-8').read()\n"
        "seen = [*map(read, sys.argv[2:]), sys.argv[1]]\n"
        "json.dump(seen, open(sys.argv[0] + '.seen', 'w'))\n"
        "print('0.5\\r\\n1e-1\\n 1 \\n')"
    )
    command = program(code, "$HOME;secret --s={source} {output} {references}")
    references = [["eins", "", "drei"], ["one", "two", ""]]
    found = compare(*[["a", "", "c"]] * 2, sources, references, metric_command=command)
    assert json.loads((tmp_path / "my metric.py.seen").read_bytes()) == [
        f"{sources[0]}\ntwo lines here\n; exit 1\n",
        *("a\n\nc\n", "eins\ntwo\ndrei\n", "one\ntwo\ndrei\n", "$HOME;secret"),
    ]
    assert found.new.scores["own"].value == pytest.approx(1.6 / 3)
    assert "own +0.0000" in [check.detail[:11] for check in found.checks]
    assert "secret" not in repr(found)


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("print(0.5)", "1 scores for 150 lines"),
        ("print('1\\n' * 151)", "151 scores for 150 lines"),
        ("print('score\\n' + '1\\n' * 149)", "line 1 is 'score'"),
        ("print('1\\nnan\\n' * 75)", "nan for line 2"),
        ("print('1\\n' * 150); sys.exit('out of memory')", "exited with 1: out of memory"),
    ],
)
def test_a_program_that_does_not_score_each_line_is_an_error(program, code, cause):
    with pytest.raises(SeqportError, match=cause):
        compare(SHORT, SHORT, SAMPLE, [REFERENCES], metric_command=program(code))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("python score.py --x=1", "NAME=COMMAND"),
        ("own=", "NAME=COMMAND"),
        ("own=no-such-program", "no program"),
        ("own=sh 'open", "quote"),
        ("bleu=sh", "two metrics"),
    ],
)
def test_a_bad_command_is_refused(cli, bundle, command, cause):
    assert cli("compare", bundle, bundle, *SAMPLE_SET, "--metric-command", command).refused(cause)


def test_a_function_may_take_all_the_lines():
    calls = []

    @batch_metric
    def length(sources, outputs, references):
        calls.append((sources, references))
        return map(len, outputs)

    found = compare(REFERENCES, SHORT, SAMPLE, [REFERENCES], metric=length)
    assert (found.passed, found.changes["length"].value) == (False, pytest.approx(-2))
    assert calls == [(SAMPLE, [[text] for text in REFERENCES])] * 2
    with pytest.raises(SeqportError, match="a score for each line"):
        compare(SHORT, SHORT, SAMPLE, [REFERENCES], metric=batch_metric(lambda *_: 0.5))
