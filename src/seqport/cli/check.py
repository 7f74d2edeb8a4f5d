"""`seqport check`"""

from typing import Any

from seqport.cli import flags
from seqport.cli.command import command
from seqport.cli.console import show
from seqport.errors import CheckFailed
from seqport.runtime import SelfTest


@command("check", example="seqport check en-de --device cuda")
@flags.bundle
@flags.device()
def run(bundle: str, **values: Any) -> None:
    """Verify a bundle's checksums, then run its self-test on this device."""
    with flags.open_translator(bundle, values) as translator:
        show(f"checksums  {len(translator.manifest.files)} files match")
        if translator.fallback:
            raise CheckFailed(translator.fallback)
        selftest = SelfTest.of(translator.bundle)
        selftest.run(translator)
    usual_device = "cpu" if translator.manifest.precision == "int8" else "cuda"
    if translator.manifest.operators and translator.device.startswith(usual_device):
        show(f"kernels    {translator.kernels or 'none (stock operators)'}")
    show(f"self-test  {len(selftest.cases)} cases pass on {translator.device}")
