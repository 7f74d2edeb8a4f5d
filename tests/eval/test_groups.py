"""One customer's text must not be ruined behind a good total."""

import itertools
import random

import pytest

from seqport import SeqportError, Translator
from seqport.eval import compare
from seqport.eval.quality.significance import sign_flip
from tests.support.paths import REFERENCES, SAMPLE


@pytest.fixture(scope="module")
def outputs(translator):
    return [result.text for result in translator.translate(SAMPLE)]


def groups_check(comparison):
    return next(check for check in comparison.checks if check.stage == "groups")


def untranslated(outputs, count):
    return [*SAMPLE[:count], *outputs[count:]]


def test_one_customers_lines_left_in_english(cli, outputs, tmp_path):
    files = {
        "source": SAMPLE * 14,
        "reference": REFERENCES * 14,
        "group": ["acme"] * 21 + [f"customer {i % 9}" for i in range(2079)],
        "old": outputs * 14,
        "new": untranslated(outputs * 14, 21),
    }
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    flags = [word for name in list(files)[:3] for word in (f"--{name}", tmp_path / name)]
    command = "compare", tmp_path / "old", tmp_path / "new", *flags, "--max-drop", 5
    outcome = cli(*command)
    assert (outcome.status, "failed on groups:" in outcome.out) == (1, True)
    assert "groups     FAIL  1 of 10 dropped by over 5 in BLEU, 5 in chrF" in outcome.out
    assert "'acme'" in outcome.out
    assert cli(*command, "--max-group-drop", 90).status == 0


def test_more_groups_need_more_evidence(outputs):
    def judged(groups):
        labels = ["acme"] * 9 + [str(i % (groups - 1)) for i in range(141)]
        return compare(outputs, untranslated(outputs, 9), SAMPLE, [REFERENCES], groups=labels)

    few, many = judged(2), judged(100)
    assert (groups_check(few).passed, groups_check(many).passed) == (False, True)
    assert any("may be noise: 'acme'" in warning for warning in many.warnings)


def test_without_references_a_groups_warnings_gate(outputs):
    old, new = untranslated(outputs, 40)[::-1], outputs[::-1]
    sources = SAMPLE[::-1]
    new[:20] = sources[:20]  # while 40 lines of another group are mended
    found = compare(old, new, sources, groups=["acme"] * 20 + ["rest"] * 130)
    assert [(check.stage, check.passed) for check in found.checks] == [
        ("warnings", True),
        ("groups", False),
    ]


def test_an_honest_copy_passes_and_a_ruined_group_fails(outputs, bundles):
    copy = [result.text for result in Translator(bundles("en-zh", "int8")).translate(SAMPLE)]
    assert copy != outputs
    failures = [0, 0]
    for seed in range(5):
        groups = random.Random(seed).sample([str(i % 10) for i in range(150)], 150)
        ruined = [s if g == "0" else o for s, o, g in zip(SAMPLE, copy, groups, strict=True)]
        for place, new in enumerate([copy, ruined]):
            found = compare(outputs, new, SAMPLE, [REFERENCES], groups=groups)
            failures[place] += not groups_check(found).passed
    assert failures == [0, 5]


def test_the_p_value_is_near_that_of_every_flip_of_signs():
    rng = random.Random(0)
    for _ in range(10):
        changes = [rng.gauss(-0.6, 1) for _ in range(12)]
        flips = itertools.product(*((change, -change) for change in changes))
        exact = sum(sum(flip) <= sum(changes) for flip in flips) / 2**12
        assert sign_flip(changes) == pytest.approx(exact, abs=0.02)
    assert (sign_flip([0, 0]), sign_flip([-1, -1, -1, 0])) == (1, 1 / 8)


@pytest.mark.parametrize(
    ("limit", "groups", "cause"),
    [(1, None, "needs --group"), (-1, ["a"], "0 or more"), (float("nan"), ["a"], "0 or more")],
)
def test_a_limit_that_could_not_gate_is_refused(limit, groups, cause):
    with pytest.raises(SeqportError, match=cause):
        compare(["a"], ["a"], ["b"], groups=groups, max_group_drop=limit)
