"""What a server accepts, and the refusals that it answers with."""

from dataclasses import dataclass, field
from typing import Any

from seqport.errors import SeqportError, TooLarge
from seqport.fields import setting, validate

FILE_ROUTE = "/translate_file"


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    search: dict[str, Any] = field(default_factory=dict)  # changes to every bundle's options
    text: dict[str, Any] = field(default_factory=dict)  # fields of `TextOptions`, as defaults
    api_key: str | None = setting(
        None, "Require this key.", metavar="KEY", default_text="$SEQPORT_API_KEY", secret=True
    )
    cors_origin: tuple[str, ...] = setting(
        (),
        "Let pages of this origin call the server; repeat it for several.",
        metavar="URL",
        default_text="none",
    )
    max_body_bytes: int = setting(256 * 1024, "The largest request body.", above=0)
    max_file_bytes: int = setting(4 * 2**20, "The largest file to translate.", above=0)
    max_download_bytes: int = setting(128 * 2**20, "Translated files kept, in all.", above=0)
    download_seconds: float = setting(1800, "How long a translated file is kept.", above=0)
    max_items: int = setting(4096, "Most items in a request's list.", above=0)
    max_lines: int = setting(512, "Most sentences that a request gives a model.", above=0)
    max_queue: int = setting(1024, "Most work for a bundle, in ordinary sentences.", above=0)
    read_timeout: float = setting(
        15, "Seconds for headers to arrive, and again for a body.", above=0
    )
    # Kubernetes kills a pod 30 seconds after SIGTERM, by default.
    shutdown_timeout: float = setting(25, "Seconds to finish requests after SIGTERM.", at_least=0)

    def __post_init__(self) -> None:
        validate(self)
        if self.api_key == "":
            raise SeqportError("the API key is empty")

    def check_items(self, count: int) -> None:
        if count > self.max_items:
            raise TooLarge(f"more than {self.max_items:,} items in one request")


class Refusal(SeqportError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
