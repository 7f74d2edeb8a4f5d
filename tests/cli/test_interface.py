"""Flags, help, messages and completion."""

import dataclasses
import hashlib
import json
import subprocess
import sys

import pytest

from seqport import SearchOptions
from seqport.cli import cli as root
from seqport.cli import flags
from seqport.runtime import RunSettings
from tests.support.paths import SAMPLE
from tests.support.shell import in_shell

EVERY_SEARCH_FLAG = {
    "--beams 3 --n-best 2": {"beams": 3, "n_best": 2},
    "--max-new-tokens 9 --min-new-tokens 0": {"max_new_tokens": 9, "min_new_tokens": 0},
    "--length-penalty -0.5": {"length_penalty": -0.5},
    "--early-stopping TRUE": {"early_stopping": True},
    "--early-stopping false": {"early_stopping": False},
    "--early-stopping never": {"early_stopping": "never"},
    "--repetition-penalty 2 --renormalize": {"repetition_penalty": 2, "renormalize": True},
    "--no-repeat-ngram-size 2 --no-sample": {"no_repeat_ngram_size": 2, "sample": False},
    "--encoder-no-repeat-ngram-size 3": {"encoder_no_repeat_ngram_size": 3},
    "--forced-first-id 0 --forced-last-id 3": {"forced_first_id": 0, "forced_last_id": 3},
    "--suppressed-ids 4,5": {"suppressed_ids": (4, 5)},
    "--suppressed-first-ids 6": {"suppressed_first_ids": (6,)},
    "--bad-words 4,5 --bad-words 6": {"bad_words": ((4, 5), (6,))},
    "--target-prefix 12": {"target_prefix": "12"},
    "--sample --temperature 2 --top-k 0": {"sample": True, "temperature": 2, "top_k": 0},
    "--top-p .5 --seed 0": {"top_p": 0.5, "seed": 0},
    "--source-lang en --target-lang de": {"source_lang": "en", "target_lang": "de"},
}


def parsed(name, words):
    return root.commands[name].make_context(name, words.split()).params


@pytest.mark.parametrize(("words", "expected"), EVERY_SEARCH_FLAG.items())
def test_a_search_flag_sets_its_option_and_no_other(words, expected):
    given = flags.given(parsed("translate", f"bundle {words}"), SearchOptions)
    assert given.keys() == expected.keys()
    assert SearchOptions(**given) == SearchOptions(**expected)


def test_every_option_and_setting_has_a_flag():
    tried = {name for options in EVERY_SEARCH_FLAG.values() for name in options}
    assert tried == {field.name for field in dataclasses.fields(SearchOptions)}
    words = "--device cpu --threads 2 --workers 1 --batch-size 3 --batch-tokens 4 --no-kernels"
    given = flags.given(
        parsed("check", f"bundle {words} --no-cuda-graphs --tf32 --gpu-memory-mb 5"), RunSettings
    )
    assert dataclasses.astuple(RunSettings(**given)) == ("cpu", 2, 1, 3, 4, False, False, True, 5)


def test_a_new_flag_reaches_the_search(cli, bundle, translator):
    first = translator.translate(SAMPLE[:1])[0].token_ids[0]
    words = "--suppressed-first-ids", first, "--renormalize", "--format=jsonl"
    row = json.loads(cli("translate", bundle, *words, stdin=SAMPLE[0].encode()).out)
    [expected] = translator.translate(SAMPLE[:1], suppressed_first_ids=[first], renormalize=True)
    assert (row["token_ids"][0] != first, row["score"]) == (True, expected.score)


@pytest.mark.parametrize(
    "words",
    [
        "bundle --reference a b c --source s",
        "bundle --reference a --source s --reference b c",
        "--reference=a bundle --reference b --reference c --no-eager",
        "--target-prefix --reference --reference a b c --no-eager bundle",
        "--reference a b c -- bundle",
    ],
)
def test_references_may_be_listed_or_repeated(words):
    values = parsed("eval", words)
    assert (str(values["bundle"]), "".join(map(str, values["reference"]))) == ("bundle", "abc")


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        ("", ["command", "see seqport --help"]),
        ("translte", ["Did you mean", "'translate'"]),
        ("translate bundle --beem 4", ["--beams", "see seqport translate --help"]),
        ("translate bundle --beams", ["--beams", "see seqport translate --help"]),
        ("translate bundle --bad-words 1;2", ["--bad-words", "such as 3,7"]),
        ("translate", ["BUNDLE"]),
        ("export model", ["--output"]),
        ("eval bundle", ["exactly one of --source", "see seqport eval --help"]),
        ("eval bundle --tsv a --test-set b", ["exactly one"]),
        ("eval bundle --tsv a --model m --no-eager", ["--model", "--no-eager"]),
        ("serve bundle --read-timeout nan", ["read_timeout"]),
        ("serve bundle --api-key=", ["key is empty"]),
    ],
)
def test_a_mistake_gets_one_line(cli, words, causes):
    outcome = cli(*words.split())
    assert outcome.refused(*causes)
    assert (outcome.out, outcome.err.count("\n")) == ("", 1)


def test_an_empty_key_in_the_environment_does_not_open_the_server(cli, monkeypatch):
    monkeypatch.setenv("SEQPORT_API_KEY", "")
    assert cli("serve", "bundle").refused("key is empty")


@pytest.mark.parametrize("name", root.commands)
def test_help_explains_every_flag_and_has_an_example_that_parses(cli, name):
    outcome, command = cli(name, "--help"), root.commands[name]
    assert outcome.status == 0
    assert f"Example:\n  seqport {name} " in outcome.out
    assert all(each.help for each in command.params if each.param_type_name == "option")
    assert parsed(name, command.example.removeprefix(f"seqport {name}"))


def test_help_has_groups_and_defaults(cli):
    shown = " ".join(cli("serve", "-h").out.split())
    for part in "Server:", "Search:", "Device:", "default: 5000", "from 1 to 64; default: the bun":
        assert part in shown
    assert "--sample" not in shown


def test_help_loads_no_heavy_library():
    program = """
import sys
from seqport.cli import cli, main
assert all(main([*words, "--help"]) == 0 for words in [[], *([name] for name in cli.commands)])
assert not sys.modules.keys() & {"torch", "onnxruntime", "fastapi", "argparse"}
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_quiet_keeps_warnings_and_verbose_adds_settings(cli, bundle):
    def messages(*words):
        return cli(*words, "--max-new-tokens=1", stdin=b"Hi").err

    warning = "warning: line 1: the output was truncated at its length limit\n"
    assert messages("translate", bundle).startswith("device: ")
    assert (
        messages("translate", bundle, "--quiet") == messages("-q", "translate", bundle) == warning
    )
    assert "max_new_tokens=1," in messages("translate", bundle, "--verbose")


def test_inspect_as_json(cli, bundle):
    content = (bundle / "manifest.json").read_bytes()
    expected = json.loads(content) | {"sha256": hashlib.sha256(content).hexdigest()}
    assert json.loads(cli("inspect", bundle, "--json").out) == expected


def test_bash_completes_commands_flags_and_choices():
    script = """
source <(seqport completion bash)
for line in "seqport tr" "seqport translate b --renorm" "seqport export m --precision f"; do
  COMP_WORDS=($line) COMPREPLY=()
  COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
  _seqport_completion seqport
  echo "${COMPREPLY[@]}"
done
"""
    line = 'PATH=$(dirname "$1"):$PATH bash -c "$2"'
    done = in_shell(line, sys.executable, script)
    assert done.stdout.splitlines() == ["translate train", "--renormalize", "fp32 fp16"], (
        done.stderr
    )
