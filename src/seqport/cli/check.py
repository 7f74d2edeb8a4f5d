"""Verify a bundle's checksums, then run its self-test on this device."""

from argparse import ArgumentParser, Namespace

from seqport.cli import flags
from seqport.runtime import SelfTest


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)
    flags.add_device(parser)


def run(args: Namespace) -> None:
    with flags.open_translator(args) as translator:
        print(f"checksums  {len(translator.manifest.files)} files match")
        selftest = SelfTest.of(translator.bundle)
        selftest.run(translator)
    print(f"self-test  {len(selftest.cases)} cases pass on {translator.device}")
