import os
import subprocess

from tests.support.paths import ROOT

BUILD = ROOT / "build/embed"
TOOL = BUILD / "seqport-translate"


def run(*command, text="", cwd=None, **environment):
    return subprocess.run(
        list(map(str, command)),
        input=text.encode() if isinstance(text, str) else text,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        capture_output=True,
    )


def output(*command, **settings):
    done = run(*command, **settings)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def from_c(bundle, lines, *flags):
    text = "".join(f"{line}\n" for line in lines)
    return output(TOOL, bundle, *flags, text=text).split("\n")[:-1]
