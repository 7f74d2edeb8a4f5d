"""Opening a bundle where it works. Where export did not verify it, a few of its cases run first."""

import dataclasses
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from seqport.bundle.cases import Case, read_cases
from seqport.bundle.manifest import SELFTEST
from seqport.bundle.snapshot import Snapshot
from seqport.errors import CheckFailed, Unavailable, first_line
from seqport.options import TextOptions
from seqport.runtime.backends.platforms import platform_of
from seqport.runtime.backends.sessions import CPU, name_of
from seqport.runtime.documents.processor import Processor
from seqport.runtime.engine.rehearsal import rehearse
from seqport.runtime.engine.workers import Workers
from seqport.runtime.jobs import outcome_of, run_in_order
from seqport.runtime.search.generation import Generation
from seqport.text.codec import Codec

log = logging.getLogger(__name__)


def proven(workers: Workers, bundle: Snapshot, codec: Codec) -> Workers:
    """Return these workers if they pass the self-test, and otherwise others that do.

    The kernels are given up first, and then a GPU that `auto` chose. Those that fail are closed.
    """
    settings, devices = workers.settings, workers.devices
    if (fault := _fault(workers, bundle, codec)) is None:
        return workers
    if workers.kernels:
        stock = Workers(bundle, devices, dataclasses.replace(settings, kernels=False))
        if (stock_fault := _fault(stock, bundle, codec)) is None:
            name = workers.kernels.instruction_set
            log.warning("the %s kernels are wrong here (%s); using stock operators", name, fault)
            stock.fallback = f"with the {name} kernels, {fault}"
            return stock
        fault = stock_fault
    if devices == [CPU]:
        raise CheckFailed(f"{fault}; the bundle was edited, or needs exporting on this machine")
    if settings.device != "auto":
        raise CheckFailed(f"{fault}; use the CPU")
    log.warning("using the CPU, since %s", fault)
    log.info("device: cpu")
    on_cpu = proven(Workers(bundle, [CPU], settings), bundle, codec)
    on_cpu.fallback = fault
    return on_cpu


def _fault(workers: Workers, bundle: Snapshot, codec: Codec) -> str | None:
    """Return why the workers are wrong, if they are, and then close them."""
    platforms = (platform_of(device, workers.kernels) for device in workers.devices)
    if SELFTEST not in bundle.files or all(map(bundle.manifest.was_verified_on, platforms)):
        return None
    with ExitStack() as on_failure:
        on_failure.callback(workers.close)
        fault = _first_fault(workers, codec, read_cases(bundle))
        if fault is None:
            on_failure.pop_all()
    return fault


def _first_fault(workers: Workers, codec: Codec, cases: Sequence[Case]) -> str | None:
    """Run the first case of each kind of search.

    Rounding may overturn a near-tie in one case, so it is excused if all others of its kind pass.
    """
    if not cases:
        log.warning("this bundle has no self-test cases, so it is untested here; export it again")
    kinds = [[c for c in cases if c.beams == beams] for beams in sorted({c.beams for c in cases})]
    device = name_of(workers.devices)
    try:
        faults = _faults(workers, codec, [first for first, *_ in kinds])
        for (first, *others), fault in zip(kinds, faults, strict=True):
            if fault and (not others or any(_faults(workers, codec, others))):
                return f"self-test case {cases.index(first) + 1} fails on {device}: {fault:.120}"
    except Exception as error:  # as when a kernel cannot be launched
        if isinstance(error, Unavailable) and workers.devices == [CPU]:
            raise  # memory is short, which says nothing of the arithmetic
        return f"the self-test fails on {device}: {first_line(error):.200}"
    return None


def _faults(workers: Workers, codec: Codec, cases: Sequence[Case]) -> list[str | None]:
    raw, usual = TextOptions(raw=True), codec.manifest.search
    processors = [Processor(codec, case.options(usual), raw) for case in cases]
    sources = [p.encode(case.source_ids, 1) for p, case in zip(processors, cases, strict=True)]
    tasks = [p.task(source) for p, source in zip(processors, sources, strict=True)]
    if workers.devices == [CPU]:
        outcomes = [[each] for each in run_in_order(workers, map(outcome_of, tasks))]
    else:
        outcomes = [_on_each_gpu(workers, task) for task in tasks]
    faults = []
    for case, processor, source, found in zip(cases, processors, sources, outcomes, strict=True):
        results = (processor.result(source, hypotheses) for hypotheses in found)
        faults.append(next(filter(None, (case.fault(r.token_ids, r.score) for r in results)), None))
    return faults


def _on_each_gpu(workers: Workers, task: Generation) -> list[Any]:
    neighbour = dataclasses.replace(task, source=task.source[::-1])

    def run(place: int) -> list[Any]:
        return rehearse(workers.engine.backends[place], task, neighbour)

    places = range(len(workers.devices))
    return [each for place in places for each in workers.call(partial(run, place), place)]
