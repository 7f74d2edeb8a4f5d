"""The npm package as a Node service uses it: installed, under simultaneous calls, and at exit."""

import json
import re
import shlex
import subprocess

import pytest

from tests.support.embedding import output
from tests.support.paths import ROOT, SAMPLE

pytestmark = pytest.mark.js

PACKAGE = ROOT / "embed/js"
HUNG_SECONDS = 120


def test_simultaneous_calls(bundle, translator):
    cases = []
    for number, text in enumerate(SAMPLE[:24]):
        beams, limit = 1 + number % 2, (8, 8, 3)[number % 3]
        [result] = translator.translate([text], raw=True, beams=beams, max_new_tokens=limit)
        options = {"raw": True, "beams": beams, "maxNewTokens": limit}
        cases.append({"text": text, "options": options, "expected": result.text})
    output("node", PACKAGE / "test/calls.js", BUNDLE=bundle, CASES=json.dumps(cases))


def run_program(bundle, runtime, body):
    program = f"""
        import * as runtime from "{runtime}";
        import {{ Translator }} from "seqport";
        const translator = await Translator.open(process.argv[1], runtime, {{ threads: 1 }});
        {body}
    """
    command = "node", "--input-type=module", "--eval", program, bundle
    return subprocess.run(
        command, cwd=PACKAGE, capture_output=True, encoding="utf-8", timeout=HUNG_SECONDS
    )


@pytest.mark.parametrize("runtime", ["onnxruntime-node", "onnxruntime-web"])
def test_a_process_lives_while_a_call_is_pending_and_no_longer(bundle, translator, runtime):
    body = 'translator.translate(["Go home."]).then(([result]) => console.log(result.text));'
    done = run_program(bundle, runtime, body)
    assert (done.returncode, done.stdout) == (0, f"{translator.translate(['Go home.'])[0].text}\n")
    assert "will block the event loop" not in done.stderr


def test_an_exit_during_a_run_keeps_its_status(bundle):
    body = """
        translator.translate(Array(200).fill("I like tea."), { beams: 32 });
        await translator.translate(["Go."], { beams: 1 });
        setTimeout(() => process.exit(7), 20);
    """
    assert run_program(bundle, "onnxruntime-node", body).returncode == 7


def test_the_readme_works_in_a_project_outside_the_clone(bundle, translator, tmp_path):
    readme = (PACKAGE / "README.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", readme, re.DOTALL))
    (tmp_path / "package.json").write_text("{}")
    (tmp_path / "main.mjs").write_text(blocks["js"])
    (tmp_path / "bundle").symlink_to(bundle)
    commands = blocks["sh"].replace("path/to/seqport", shlex.quote(str(ROOT)))
    quickly = {"npm_config_prefer_offline": "true", "npm_config_audit": "false"}
    output("sh", "-ec", commands, cwd=tmp_path, **quickly)
    assert not (tmp_path / "node_modules/seqport").is_symlink()
    done = subprocess.run(["node", "main.mjs"], cwd=tmp_path, capture_output=True, encoding="utf-8")
    [expected] = translator.translate(["Where is the station?"], beams=4)
    assert done.stdout == f"{expected.text} []\n", done.stderr
    assert "will block the event loop" not in done.stderr
