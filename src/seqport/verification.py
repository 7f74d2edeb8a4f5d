"""The checks that a staged bundle must pass before it is published."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from seqport.arrays import Floats
from seqport.bundle.manifest import GENERATE, GENERATE_BY_ROW, Manifest, MeasuredParity, Platform
from seqport.errors import CheckFailed
from seqport.eval.parity import eager
from seqport.eval.parity.differences import Line, SearchStage
from seqport.eval.parity.errors import TOLERANCES, Errors
from seqport.eval.parity.probes import Probes
from seqport.export.usual import measure_usual
from seqport.model.oracle import Oracle
from seqport.runtime import SelfTest, Translator
from seqport.runtime.diagnostics import cross_attention, platform_in_use

log = logging.getLogger(__name__)

# Summed over a token's weights. Rounding moves sharp attention far, a wrong graph further.
_ATTENTION_ERROR = {"fp32": 0.002, "fp16": 0.1, "int8": 0.6}


@dataclasses.dataclass(frozen=True)
class Exported:
    manifest: Manifest
    parity: dict[str, Errors]  # by device
    sample: tuple[str, str]  # a source and its translation


@dataclasses.dataclass(frozen=True)
class Verifier:
    probes: Probes
    attention: Floats  # [inputs, source]: what the aligner must give for the probes' `pair`
    devices: Sequence[str]  # the CPU first
    threads: int

    def verify(self, staged: Path) -> Exported:
        """Check a sealed bundle on each device, and write its self-test."""
        errors: dict[str, Errors] = {}
        platforms: list[Platform] = []
        for device in self.devices:
            with self._open(staged, device) as translator:
                log.info("verifying on %s", device)
                errors[device] = self.probes.verify(translator)
                with ExitStack() as opened:
                    ways = [translator]
                    if translator.kernels:  # it must also be right where they are not installed
                        log.info("verifying on %s without the kernels", device)
                        ways.append(opened.enter_context(self._open(staged, device, kernels=False)))
                        self.probes.verify(ways[-1])
                    if device == "cpu":
                        log.info("recording the self-test")
                        selftest = SelfTest.record(ways, self.probes.texts)
                        selftest.write(staged)
                    log.info("running the self-test")
                    # Recording has just held the CPU's other way to each of the cases.
                    for way in ways[:1] if device == "cpu" else ways:
                        selftest.run(way)
                    platforms += map(platform_in_use, ways)
                if device == "cpu":
                    usual = measure_usual(translator)
                    [result] = translator.translate(self.probes.texts[:1], raw=True)
                    self._verify_one_call_graphs(selftest, translator)
                self._verify_aligner(translator)
        parity = {
            device.partition(":")[0]: MeasuredParity(found.max_error, found.mean_error)
            for device, found in errors.items()
        }
        manifest = dataclasses.replace(
            translator.manifest,
            verified_on=tuple(parity),
            platforms=tuple(platforms),
            parity=parity,
            usual=usual,
        )
        return Exported(manifest, errors, (self.probes.texts[0], result.text))

    def verify_search(self, staged: Path, oracle: Oracle) -> None:
        """Hold the bundle's stored search to the eager model's, with the same options."""
        with self._open(staged, self.devices[0]) as translator:
            log.info("verifying the search")
            processor = translator.processor(translator.options.deterministic(), raw=True)
            texts, options = self.probes.texts, processor.options
            sources = [processor.codec.encode(text, truncate=True) for text in texts]
            ids = [source.ids for source in sources]
            results = translator.translate(ids, options, raw=True)
            expected = eager.score(oracle, ids, eager.generate(oracle, ids, options))
            tolerance = TOLERANCES[translator.manifest.precision]
            stage = SearchStage(oracle, processor.codec.target, options, tolerance)
            check, _ = stage.run(list(map(Line, texts, sources, results, expected)))
        if not check.passed:
            raise CheckFailed(
                f"with {options.describe()}, the search is not eager's: {check.detail}"
            )

    def _open(self, staged: Path, device: str, kernels: bool = True) -> Translator:
        return Translator(staged, device, self.threads, workers=1, kernels=kernels)

    def _verify_one_call_graphs(self, selftest: SelfTest, translator: Translator) -> None:
        for name in GENERATE, GENERATE_BY_ROW:
            if name in translator.manifest.files:
                log.info("verifying %s", name)
                selftest.run_in_one_call(translator, name, self.threads)

    def _verify_aligner(self, translator: Translator) -> None:
        log.info("verifying the aligner")
        found = cross_attention(translator, *self.probes.pair)
        error = np.abs(found - self.attention).sum(1).mean()
        if not error <= _ATTENTION_ERROR[translator.manifest.precision]:
            raise CheckFailed(
                f"the aligner's attention is off from the eager model's by {error:.2g}"
            )
