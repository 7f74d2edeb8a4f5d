"""The package as users get it: in a new environment, far from the checkout."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.support.paths import EXAMPLE, ROOT

pytestmark = pytest.mark.install

QUESTION, ANSWER = "Where is the station?\n", "车站在哪里？\n"


def run(*command, cwd, text=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, without what git ignores."""
    folder = tmp_path_factory.mktemp("clone")
    names = run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0")
    for name in (name for name in names if name and os.path.lexists(ROOT / name)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    for command in "init", "add .", "-c user.name=test -c user.email=test@localhost commit -m all":
        run("git", *command.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)  # through an sdist
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_under_one_name(wheel):
    names = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    sources = {
        os.path.relpath(os.path.join(folder, name), ROOT / "src")
        for folder, _, files in os.walk(ROOT / "src/seqport", followlinks=True)
        for name in files
        if "__pycache__" not in folder
    }
    assert names == sources


def test_a_clone_on_windows_gives_the_same_files(wheel, clone, tmp_path):
    """There git checks a link out as a small text file, and turns LF into CRLF."""
    settings = "-c", "core.symlinks=false", "-c", "core.autocrlf=true"
    run("git", "clone", *settings, clone, windows := tmp_path / "windows", cwd=tmp_path)
    assert (windows / "src/seqport/runtime").is_file()
    for name in run("git", "ls-files", "-z", cwd=clone).split("\0")[:-1]:
        if not (clone / name).is_symlink():
            assert (windows / name).read_bytes() == (clone / name).read_bytes(), name
    run(sys.executable, "-m", "pip", "install", "--no-deps", "-t", "site", windows, cwd=tmp_path)
    with zipfile.ZipFile(wheel) as expected:
        for name in (name for name in expected.namelist() if ".dist-info/" not in name):
            assert (tmp_path / "site" / name).read_bytes() == expected.read(name), name
    rules = tmp_path / "site/seqport/text/shared/rules.json"
    assert rules.read_bytes() == (ROOT / "embed/js/src/rules.json").read_bytes()


def test_from_a_wheel_and_from_git(wheel, clone, bundle, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python, seqport = tmp_path / "env/bin/python", tmp_path / "env/bin/seqport"

    def install(requirement):
        run(python, "-m", "pip", "uninstall", "-y", "seqport", cwd=tmp_path)
        run(
            python,
            "-m",
            "pip",
            "install",
            "--no-compile",
            "-c",
            ROOT / "constraints.txt",
            requirement,
            cwd=tmp_path,
        )

    install(f"{wheel}[cpu]")
    assert run(seqport, "translate", bundle, cwd=tmp_path, text=QUESTION) == ANSWER
    assert "torch" not in run(python, "-m", "pip", "list", cwd=tmp_path)
    refusal = subprocess.run(
        [seqport, "export", EXAMPLE, "-o", tmp_path / "b"], capture_output=True
    )
    assert (refusal.returncode, b"seqport[export]" in refusal.stderr) == (2, True)
    git_url = f"git+file://localhost{clone}"  # an older pip refuses one without a host
    for number, source in enumerate([wheel.as_uri(), git_url]):
        install(f"seqport[cpu,export] @ {source}")
        run(seqport, "export", EXAMPLE, "-o", f"bundle{number}", cwd=tmp_path)
        assert run(seqport, "translate", f"bundle{number}", cwd=tmp_path, text=QUESTION) == ANSWER


def test_the_dockerfiles_commands_in_a_new_environment(clone, bundles, tmp_path):
    """The image is not built. Its commands run on what .dockerignore lets in, and on loopback."""
    text, source, app = (ROOT / "Dockerfile").read_text(), tmp_path / "source", tmp_path / "app"
    source.mkdir()
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M):
        run("cp", "-a", "--parents", name, source, cwd=clone)
    [install] = re.findall(r"^RUN python (.*)", text, re.M)
    install = (
        install.replace(" /app", f" {app}")
        .replace('"/source', f'"{source}')
        .replace(" /source", f" {source}")
    )
    run("sh", "-c", f"RUNTIME=cpu; {sys.executable} {install}", cwd=tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    check, start = (
        json.loads(words.replace("0.0.0.0", "127.0.0.1").replace("5000", port))
        for words in re.findall(r"^(?:HEALTHCHECK .*CMD|ENTRYPOINT) (.*)", text, re.M)
    )
    environment, bundle = (
        {"PATH": str(app / "bin"), "ORT_DISABLE_TELEMETRY": "1"},
        bundles("en-zh", "int8"),
    )
    assert "kernels    none" not in run(app / "bin/seqport", "check", bundle, cwd=tmp_path)
    assert subprocess.run(check, env=environment, capture_output=True).returncode == 1
    with subprocess.Popen([*start, bundle], env=environment, stderr=subprocess.PIPE) as server:
        try:
            assert any(b"serving on" in line for line in server.stderr)
            assert subprocess.run(check, env=environment).returncode == 0
        finally:
            server.terminate()
