"""What `/metrics` shows. No label holds text from a request."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

from seqport.runtime import ALL_WARNINGS, Result


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.requests = Counter("seqport_requests", "Answers", ["route", "status"], registry=own)
        self.seconds = Histogram(
            "seqport_request_seconds", "Time to answer", ["route"], registry=own
        )
        self.lines = Gauge("seqport_queue_lines", "Lines that wait or run", ["model"], registry=own)
        self.work = Gauge(
            "seqport_queue_work",
            "Admitted work, in the units of --max-queue",
            ["model"],
            registry=own,
        )
        sizes = [2**n for n in range(10)]
        self.batches = Histogram(
            "seqport_batch_lines",
            "The batch's size at each step",
            ["model"],
            buckets=sizes,
            registry=own,
        )
        self.bundle = Info("seqport_bundle", "The bundle in service", ["model"], registry=own)
        self.reloads = Counter("seqport_reloads", "Reloads", ["model", "outcome"], registry=own)
        self._retries = Counter(
            "seqport_retries", "Retries of sentences that failed a check", ["model"], registry=own
        )
        self._warnings = Counter(
            "seqport_warnings", "Results with each warning", ["model", "code"], registry=own
        )

    def add_model(self, model: str) -> None:
        """Start its counters at 0, since Prometheus sees no increase in a series' first sample."""
        self._retries.labels(model)
        for code in ALL_WARNINGS:
            self._warnings.labels(model, code)

    def count_results(self, model: str, results: Iterable[Result]) -> None:
        for result in results:
            if result.retries:
                self._retries.labels(model).inc(result.retries)
            for code in result.all_warnings:
                self._warnings.labels(model, code).inc()
