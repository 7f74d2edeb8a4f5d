"""Verify a bundle's checksums, then run its self-test on this device."""

from argparse import ArgumentParser, Namespace

from seqport.cli import flags
from seqport.manifest import Manifest
from seqport.runtime.selftest import SelfTest


def configure(parser: ArgumentParser) -> None:
    flags.add_bundle(parser)
    flags.add_device(parser)


def run(args: Namespace) -> None:
    manifest = Manifest.read(args.bundle)
    manifest.verify_checksums(args.bundle)
    print(f"checksums  {len(manifest.files)} files match")
    selftest = SelfTest.read(args.bundle)
    with flags.open_translator(args) as translator:
        selftest.run(translator)
    print(f"self-test  {len(selftest.cases)} cases pass on {translator.device}")
