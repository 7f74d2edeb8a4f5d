"""A stand-in for GitHub's runner, which runs the steps of action.yml and records its `uses:`."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.paths import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")


@dataclass
class Job:
    """One use of the Action. Without `install`, the `seqport` on PATH takes that step's place."""

    workspace: Path
    environment: dict
    checkout: Path = ROOT
    install: bool = False
    failed: bool = False
    log: str = ""
    summary: str = ""
    context: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)  # name: folder
    saved_caches: dict = field(default_factory=dict)  # key: folder

    def run(self, inputs):
        assert inputs.keys() <= ACTION["inputs"].keys()
        self.context["github.action_path"] = str(self.checkout)
        for name, declared in ACTION["inputs"].items():
            self.context[f"inputs.{name}"] = str(inputs.get(name, declared.get("default", "")))
        for step in ACTION["runs"]["steps"]:
            outcome, outputs = self._step(step)
            self.failed |= outcome == "failure"
            self.context[f"steps.{step.get('id')}.outcome"] = outcome
            for name, value in outputs.items():
                self.context[f"steps.{step['id']}.outputs.{name}"] = value
        for name, declared in ACTION["outputs"].items():
            self.outputs[name] = self._expand(declared["value"])
        return self

    def _step(self, step):
        if not self._holds(step.get("if")) or (step.get("id") == "install" and not self.install):
            return "skipped", {}
        if "uses" in step:
            return "success", self._use(step["uses"].partition("@")[0], step["with"])
        return self._run(step)

    def _holds(self, condition):
        """Comparisons joined by &&. With no status function, a step needs success so far."""
        terms = EXPRESSION.sub(r"\1", condition).split(" && ") if condition else []
        if "!cancelled()" in terms:
            terms.remove("!cancelled()")
        elif self.failed:
            return False
        for left, operator, right in map(str.split, terms):
            if (self._value(left) == self._value(right)) != {"==": True, "!=": False}[operator]:
                return False
        return True

    def _value(self, term):
        if term.startswith("'"):
            return term.strip("'")
        return self.context.get(term, "") if ".outputs." in term else self.context[term]

    def _expand(self, text):
        return EXPRESSION.sub(lambda match: self._value(match[1]), str(text))

    def _use(self, action, settings):
        settings = {name: self._expand(value) for name, value in settings.items()}
        if action == "actions/setup-python":
            return {"python-path": sys.executable, "python-version": platform.python_version()}
        if action == "actions/upload-artifact":
            assert os.listdir(settings["path"])
            self.artifacts[settings["name"]] = Path(settings["path"])
        elif action == "actions/cache/save":
            self.saved_caches[settings["key"]] = Path(settings["path"])
        else:
            assert action == "actions/cache/restore"  # always a miss
        return {}

    def _run(self, step):
        runner_temp = self.workspace.parent / "runner temp"
        runner_temp.mkdir(exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=runner_temp))
        files = {name: folder / name for name in ("OUTPUT", "PATH", "STEP_SUMMARY")}
        environment = self.environment | {
            "RUNNER_TEMP": runner_temp,
            "RUNNER_OS": "Linux",
            "RUNNER_ARCH": "X64",
        }
        for name, path in files.items():
            path.touch()
            environment[f"GITHUB_{name}"] = path
        environment |= {name: self._expand(value) for name, value in step["env"].items()}
        done = subprocess.run(
            [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.workspace,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        self.summary += files["STEP_SUMMARY"].read_text()
        for added in files["PATH"].read_text().splitlines():
            self.environment = self.environment | {"PATH": f"{added}:{self.environment['PATH']}"}
        outputs = dict(line.split("=", 1) for line in files["OUTPUT"].read_text().splitlines())
        return "failure" if done.returncode else "success", outputs
