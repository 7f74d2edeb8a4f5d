"""The GitHub Action's and the GitLab job's own commands, on the default model."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

import pytest
import yaml

from seqport.cli import main
from tests.support.embedding import output
from tests.support.github_runner import ACTION, Job
from tests.support.paths import EXAMPLE, REFERENCES, ROOT, SAMPLE, SAMPLE_SET

ACTIONLINT = "1.7.12"
WORKFLOW = ROOT / "examples/ci/github.yml"
PARALLEL_FILES = {
    "source": "my model/sample.en",
    "references": "my model/sample.ref1.zh\nmy model/sample.ref2.zh\n",
}


@pytest.fixture(scope="module")
def int8(bundles):
    return bundles("en-zh", "int8")


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "work space"
    shutil.copytree(EXAMPLE, folder / "my model")
    rows = [f"{source}\t{target}\n" for source, target in zip(SAMPLE, REFERENCES, strict=True)]
    (folder / "test set.tsv").write_text("".join(rows))
    return folder


def write_baseline(bundle, workspace, test_set):
    baseline = "--baseline", workspace / "base line.json", "--update-baseline"
    assert main([*map(str, ["eval", bundle, *test_set, *baseline, "--no-eager"])]) == 0


def read_json(path):
    return json.loads(Path(path).read_text())


def manifest_hash(bundle):
    return hashlib.sha256((bundle / "manifest.json").read_bytes()).hexdigest()


@pytest.fixture
def action(workspace, int8, tmp_path):
    """Runs the Action in this environment. To save time, export may copy the session's bundle."""
    command = tmp_path / "bin/seqport"
    command.parent.mkdir()

    def run(inputs, real_export=False, **environment):
        lines = ["#!/bin/bash"]
        if not real_export:
            lines.append(f'[[ $1 != export ]] || exec cp -r {shlex.quote(str(int8))} "${{!#}}"')
        lines.append(f'exec {shlex.quote(sys.executable)} -m seqport "$@"')
        command.write_text("\n".join(lines))
        command.chmod(0o755)
        environment |= {
            "PATH": f"{command.parent}:{os.environ['PATH']}",
            "PYTHONPATH": ROOT / "src",
        }
        return Job(workspace, os.environ | environment).run({"model": "my model"} | inputs)

    return run


def assert_failed_with_a_report(job):
    assert job.failed
    assert job.artifacts == {"bundle-report": Path(job.outputs["report"])}
    assert (job.outputs["bundle"], job.outputs["bundle-sha256"]) == ("", "")
    assert job.summary.startswith("# seqport: failed")


@pytest.mark.kernels
def test_a_passing_run_uploads_the_bundle_that_it_gated(action, workspace, int8):
    write_baseline(int8, workspace, SAMPLE_SET)
    note = "a b * $HOME $(touch expanded) `touch expanded`"
    inputs = {
        "baseline": "base line.json",
        "production": shutil.copytree(int8, workspace / "in production").name,
        "export-args": f"""--note "name={note}"\n--note 'run=the "best"' --note files=*""",
        "eval-args": "--min-bleu 30",
        "artifact-name": "en-zh",
    }
    job = action(PARALLEL_FILES | inputs, real_export=True)
    assert not job.failed, job.log
    bundle, report = Path(job.outputs["bundle"]), Path(job.outputs["report"])
    assert job.artifacts == {"en-zh": bundle, "en-zh-report": report}
    assert job.outputs["bundle-sha256"] == manifest_hash(bundle)
    assert manifest_hash(bundle) in job.summary
    manifest = read_json(bundle / "manifest.json")
    assert manifest["precision"] == "int8"
    assert manifest["notes"] == {"name": note, "run": 'the "best"', "files": "*"}
    assert not (workspace / "expanded").exists()
    for name in "eval", "compare":
        assert read_json(report / name / "report.json")["passed"]
        assert (report / name / "report.md").read_text() in job.summary
    assert 'name="baseline"' in (report / "eval/junit.xml").read_text()
    [models] = (path for key, path in job.saved_caches.items() if "models" in key)
    assert any(path.is_file() for path in (models / "eager").rglob("*"))


@pytest.mark.kernels
def test_after_eval_fails_compare_runs_and_no_bundle_is_uploaded(action, int8):
    inputs = {"test-set": "test set.tsv", "production": int8}
    job = action(inputs | {"eval-args": "--no-eager --min-bleu 99"})
    assert_failed_with_a_report(job)
    report = Path(job.outputs["report"])
    assert read_json(report / "eval/report.json")["failed_stage"] == "floor"
    assert read_json(report / "compare/report.json")["passed"]
    for name in "eval", "compare":
        assert (report / name / "report.md").read_text() in job.summary
    assert any("models" in key for key in job.saved_caches)


@pytest.mark.kernels
def test_a_second_use_that_fails_compare_takes_nothing_from_the_first(action):
    inputs = {"test-set": "test set.tsv", "eval-args": "--no-eager"}
    first = action(inputs)
    assert not first.failed, first.log
    assert sorted(os.listdir(first.outputs["report"])) == ["eval", "summary.md"]
    second = action(inputs | {"production": "my model/sample.ref1.zh"})  # a perfect score
    assert_failed_with_a_report(second)
    assert "| `eval` | passed |\n| `compare` | **failed** |" in second.summary
    assert second.outputs["report"] != first.outputs["report"]
    assert manifest_hash(Path(first.outputs["bundle"])) == first.outputs["bundle-sha256"]


@pytest.mark.kernels
def test_a_run_without_the_kernels_fails(action):
    job = action(PARALLEL_FILES, SEQPORT_KERNELS="off")
    assert_failed_with_a_report(job)
    assert "the kernels are not in use" in job.summary


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"model": ""}, "give a model"),
        ({"source": "test.en"}, "give a test set, or a source with references"),
        ({"test-set": "test.xlsx"}, "must end in .tsv, .csv or .jsonl"),
        ({"test-set": "test.csv", "source": "test.en"}, "not both"),
        ({"test-set": "test.CSV", "compare-args": "--protect 'a"}, "unmatched quote"),
        ({"test-set": "test.jsonl", "eval-args": "--no-kernels"}, "--no-kernels"),
        ({"test-set": "test.tsv", "precision": "int4"}, "`export` | **stopped with status 2**"),
    ],
)
def test_a_bad_input_is_named_in_the_summary(action, inputs, cause):
    job = action(inputs, real_export=True)
    assert_failed_with_a_report(job)
    assert cause in job.summary


@pytest.mark.kernels
def test_eval_and_compare_append_to_the_history(action, workspace, int8):
    inputs = {"history": "the history.jsonl", "production": int8, "eval-args": "--no-eager"}
    job = action(PARALLEL_FILES | inputs)
    assert not job.failed, job.log
    report, history = Path(job.outputs["report"]), (workspace / "the history.jsonl").read_text()
    assert len([json.loads(line) for line in history.splitlines()]) == 2
    assert (report / "history.jsonl").read_text() == history
    tested = read_json(report / "eval/report.json")["tested"]
    assert tested["bundle_sha256"] == job.outputs["bundle-sha256"]


@pytest.mark.kernels
def test_no_expression_is_pasted_into_a_command():
    commands = [step["run"] for step in ACTION["runs"]["steps"] if "run" in step]
    assert commands
    assert not any("${{" in command for command in commands)


@pytest.fixture(scope="module")
def actionlint():
    """The pinned build from conda-forge, or without micromamba the one on PATH."""
    if not shutil.which("micromamba"):
        assert shutil.which("actionlint"), "install actionlint, or micromamba to obtain it"
        return "actionlint"
    prefix = ROOT / f"build/actionlint-{ACTIONLINT}"
    if not (prefix / "bin/actionlint").exists():
        package = f"actionlint={ACTIONLINT}"
        output("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package)
    return prefix / "bin/actionlint"


@pytest.mark.full
def test_the_workflows_and_the_action_pass_actionlint(actionlint, tmp_path):
    output(actionlint, *(ROOT / ".github/workflows").glob("*.yml"), WORKFLOW)

    def complaints(workflow):
        (tmp_path / ".github/workflows/model.yml").write_text(workflow)
        done = subprocess.run([actionlint], cwd=tmp_path, capture_output=True, text=True)
        return done.stdout + done.stderr

    # actionlint knows an action's inputs and outputs only if it is in the same repository.
    output("git", "init", cwd=tmp_path)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    local = WORKFLOW.read_text().replace("your-org/seqport@main", "./")
    assert complaints(local) == ""
    assert '"base-line" is not defined' in complaints(local.replace("baseline:", "base-line:"))

    # It does not read an action's steps, so they are given as those of a reusable workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    reusable = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    assert complaints(yaml.safe_dump(reusable)) == ""


@pytest.fixture
def checkout(tmp_path):
    """The working tree as a repository of its own, without what git ignores."""
    folder = tmp_path / "seqport checkout"
    names = output("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0")
    for name in names:
        if name and os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    identity = "-c user.name=test -c user.email=test@localhost"
    for command in "init -b main", "add .", f"{identity} commit -m all":
        output("git", *command.split(), cwd=folder)
    return folder


@pytest.fixture
def bare_environment(tmp_path):
    """Without this environment's seqport. uv finds torch where pip is set to look for it."""
    path = [part for part in os.get_exec_path() if not Path(part, "seqport").exists()]
    environment = os.environ | {"PATH": ":".join(path), "PYTHONPATH": "", "TMPDIR": str(tmp_path)}
    if links := os.environ.get("PIP_FIND_LINKS"):
        environment["UV_FIND_LINKS"] = ",".join(links.split())
    return environment


@pytest.mark.full
def test_the_action_installs_and_gates(workspace, checkout, bare_environment):
    inputs = {"model": "my model", "torch-backend": "none", "install-args": "'tomli-w >=1'"}
    job = Job(workspace, bare_environment, checkout, install=True).run(PARALLEL_FILES | inputs)
    assert not job.failed, job.log
    assert job.artifacts.keys() == {"bundle", "bundle-report"}
    assert "+ tomli-w==" in job.log
    [packages] = (path for key, path in job.saved_caches.items() if "packages" in key)
    assert any(packages.iterdir())
    later_step = ["seqport", "check", job.outputs["bundle"]]
    said = subprocess.check_output(later_step, env=job.environment, text=True)
    assert re.search(r"^kernels +(avx|neon)", said, re.MULTILINE)


@pytest.mark.full
def test_the_gitlab_job_installs_and_gates(workspace, checkout, bare_environment, int8):
    job = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())["model-gate"]
    variables = {
        name: Template(value).substitute(CI_PROJECT_DIR=workspace)
        for name, value in job["variables"].items()
    }
    chosen = {
        "SEQPORT_REPOSITORY": checkout.as_uri(),
        "GATE_MODEL": "my model",
        "GATE_TEST_SET": "test set.tsv",
        "GATE_BASELINE": "base line.json",
        "GATE_PRODUCTION": int8,
    }
    assert chosen.keys() <= variables.keys()
    write_baseline(int8, workspace, ["--tsv", workspace / "test set.tsv"])
    (stale := workspace / "seqport-gate/report/stale").mkdir(parents=True)
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(job["script"])],
        cwd=workspace,
        env=bare_environment | variables | chosen | {"GATE_TORCH_BACKEND": "none"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert not stale.exists()
    report, bundle, sha256 = (workspace / path for path in job["artifacts"]["paths"])
    assert sha256.read_text().strip() == manifest_hash(bundle)
    assert (report / "summary.md").read_text().startswith("# seqport: passed")
    assert len(list(workspace.glob(job["artifacts"]["reports"]["junit"]))) == 2
    [cache] = job["cache"]["paths"]
    assert sorted(os.listdir(workspace / cache)) == ["models", "packages"]
