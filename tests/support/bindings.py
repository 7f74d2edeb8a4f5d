"""What programs in Go and Java need to build and run against the installed library."""

import os

from tests.support.embedding import BUILD, output
from tests.support.paths import ROOT

JNA = os.environ.get("JNA_JAR", "/usr/share/java/jna.jar")


def installed():
    """The environment in which compilers and loaders find the library."""
    [folder] = (path.parent for path in (BUILD / "prefix").rglob("libseqport.so"))
    return {"LD_LIBRARY_PATH": str(folder), "PKG_CONFIG_PATH": str(folder / "pkgconfig")}


def jar(once):
    return once("jar", lambda folder: output(ROOT / "embed/java/build.sh", folder).strip())
