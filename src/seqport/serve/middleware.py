"""What wraps every request: a limit and a deadline on its body, and a count of the answers."""

import asyncio
import math
import time

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seqport.serve.metrics import Metrics
from seqport.serve.settings import FILE_ROUTE, ServerSettings


class BodyReads:
    """Reads bodies within the server's limits."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings, self._seconds = settings, settings.read_timeout
        self._timeouts: set[asyncio.Timeout] = set()
        self._last_deadline = math.inf

    def cut_off(self, seconds: float) -> None:
        """Give every body that is still arriving at most this much longer."""
        self._last_deadline = asyncio.get_running_loop().time() + seconds
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(min(timeout.when() or math.inf, self._last_deadline))

    def limit(self, scope: Scope, receive: Receive) -> Receive:
        declared, read, is_whole = Headers(scope=scope).get("content-length", ""), 0, False
        deadline = asyncio.get_running_loop().time() + self._seconds
        most = self._settings.max_body_bytes
        if scope["path"].endswith(FILE_ROUTE):
            most += self._settings.max_file_bytes

        async def limited() -> Message:
            nonlocal read, is_whole
            if is_whole:  # the caller is watching for a disconnect
                return await receive()
            if not declared.isdecimal() or int(declared) <= most:
                message = await self._receive_by(deadline, receive)
                is_whole = not message.get("more_body")
                if (read := read + len(message.get("body", b""))) <= most:
                    return message
            raise HTTPException(413, f"the body is over {most:,} bytes")

        return limited

    async def _receive_by(self, deadline: float, receive: Receive) -> Message:
        self._timeouts.add(timeout := asyncio.timeout_at(min(deadline, self._last_deadline)))
        try:
            async with timeout:
                return await receive()
        except TimeoutError:
            message = "the body did not arrive in time"
            raise HTTPException(408, message, {"Connection": "close"}) from None
        finally:
            self._timeouts.remove(timeout)


class RequestMiddleware:
    def __init__(self, app: ASGIApp, bodies: BodyReads, metrics: Metrics) -> None:
        self._app, self._bodies, self._metrics = app, bodies, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began = time.monotonic()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A stray path is user text, and a download's is a secret.
                route = scope["route"].path if "route" in scope else "other"
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        return await self._app(scope, self._bodies.limit(scope, receive), counted)
