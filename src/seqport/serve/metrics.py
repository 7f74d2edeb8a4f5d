"""What `/metrics` shows. No label holds text from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector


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
