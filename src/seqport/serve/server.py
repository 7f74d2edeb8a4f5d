"""Running the application under uvicorn: the socket, the signals and the deadlines."""

import asyncio
import logging
import math
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from seqport.errors import SeqportError
from seqport.serve.app import create_app
from seqport.serve.service import Service

log = logging.getLogger(__name__)

_LAST_READS = 1  # seconds that a body still has to arrive, once shutdown has begun
_LAST_WRITES = 2  # seconds that clients have to read their answers, after the shutdown deadline
_READ_BYTES = 16384
_RESERVE_BLOCKS, _RESERVE_BLOCK_BYTES = 384, 16384


def serve(open_service: Callable[[], Service], host: str, port: int) -> None:
    """Serve until SIGTERM or SIGINT, and reload the bundles on SIGHUP."""
    reload_wanted = threading.Event()
    if hasattr(signal, "SIGHUP"):  # before loading, since by default it would end the process
        signal.signal(signal.SIGHUP, lambda *_: reload_wanted.set())
    service = open_service()
    try:
        with _listen(host, port) as listener:
            server = _Server(service, reload_wanted)
            logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
            signal.signal(signal.SIGTERM, server.handle_exit)  # uvicorn raises it again at the end
            log.info("serving on http://%s:%d", host, listener.getsockname()[1])
            server.run([listener])
    finally:
        service.close()


def _reserve_small_blocks() -> list[bytes]:
    """Leave 4.5 MB free in the heap, in gaps too small for a batch's tensors.

    ONNX Runtime may take all the other memory, and keeps it. The event loop needs a little even to
    answer 503. The gaps last as long as the returned blocks, which lie between them.
    """
    return [bytes(_RESERVE_BLOCK_BYTES) for _ in range(_RESERVE_BLOCKS)][::4]


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SeqportError(f"cannot listen on {host}:{port}: {error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


class _Server(uvicorn.Server):
    def __init__(self, service: Service, reload_wanted: threading.Event) -> None:
        settings = service.settings
        config = uvicorn.Config(
            create_app(service),
            http=_http_protocol(settings.read_timeout),
            ws="none",
            access_log=False,  # it would hold query strings, which hold users' text
            log_level="warning",
            timeout_graceful_shutdown=math.ceil(settings.shutdown_timeout) + _LAST_WRITES,
        )
        super().__init__(config)
        self._service, self._reload_wanted = service, reload_wanted
        self._reload: asyncio.Task[None] | None = None
        self._reserve = _reserve_small_blocks()

    async def on_tick(self, counter: int) -> bool:
        """A SIGHUP that comes during a reload starts another one afterwards."""
        if self._reload_wanted.is_set() and (self._reload is None or self._reload.done()):
            self._reload_wanted.clear()
            self._reload = asyncio.create_task(self._service.reload())
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.bodies.cut_off(_LAST_READS)
        draining = asyncio.create_task(super().shutdown(sockets))
        await asyncio.wait([draining], timeout=self._service.settings.shutdown_timeout)
        if not draining.done():
            log.warning("the shutdown deadline has passed, so unfinished requests get 503")
        await asyncio.to_thread(self._service.close)
        await draining


def _http_protocol(seconds: float) -> type[H11Protocol]:
    buffer = memoryview(bytearray(_READ_BYTES))

    class Protocol(H11Protocol, asyncio.BufferedProtocol):
        """Closes a connection whose next headers do not arrive in time. uvicorn would wait.

        All connections read into one buffer. Otherwise asyncio allocates 256 KB for every read,
        and resets the connection if it cannot.
        """

        _timer: asyncio.TimerHandle | None = None

        def get_buffer(self, sizehint: int) -> memoryview:
            return buffer

        def buffer_updated(self, nbytes: int) -> None:
            self.data_received(buffer[:nbytes].tobytes())

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._await_headers()

        def on_response_complete(self) -> None:
            self._await_headers()
            super().on_response_complete()

        def connection_lost(self, exc: Exception | None) -> None:
            if self._timer:
                self._timer.cancel()
            super().connection_lost(exc)

        def _await_headers(self) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(seconds, self._close_if_still, self.cycle)

        def _close_if_still(self, cycle: object) -> None:
            if self.cycle is cycle:
                self.transport.close()

    return Protocol
