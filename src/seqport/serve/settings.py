"""What a server accepts, and the refusals that it answers with."""

import math
from dataclasses import dataclass, field
from typing import Any

from seqport.errors import SeqportError


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    api_key: str | None = field(default=None, repr=False)
    search: dict[str, Any] = field(default_factory=dict)  # changes to every bundle's options
    split_sentences: bool | None = None  # by default, for bundles that translate
    max_body_bytes: int = 256 * 1024
    max_lines: int = 512  # in a request, after splitting
    max_queue: int = 1024  # for each bundle: work that waits or runs, in ordinary sentences
    read_timeout: float = 15  # seconds for a request's headers to arrive, and again for its body
    shutdown_timeout: float = 25  # seconds; Kubernetes kills a pod after 30 by default

    def __post_init__(self) -> None:
        if min(self.max_body_bytes, self.max_lines, self.max_queue) < 1:
            raise SeqportError("the server's limits must be above 0")
        if not (0 < self.read_timeout < math.inf and 0 <= self.shutdown_timeout < math.inf):
            raise SeqportError("the server's timeouts must be positive numbers of seconds")
        if self.api_key == "":
            raise SeqportError("the API key is empty")


class Refusal(SeqportError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
