"""Ending a request's work when its client goes away."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import Any, TypeVar

from fastapi import Request
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from seqport.serve.settings import Refusal

T = TypeVar("T")


async def while_connected(request: Request, work: Awaitable[T]) -> T:
    """Wait for `work`, and cancel it if the client leaves first."""

    async def departure() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    task, watcher = asyncio.ensure_future(work), asyncio.ensure_future(departure())
    try:
        await asyncio.wait([task, watcher], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise Refusal(499, "the client went away")
        return task.result()
    finally:
        task.cancel()
        watcher.cancel()


class EventStream(StreamingResponse):
    """Server-sent events. `work` is cancelled when the response ends, for whatever reason."""

    def __init__(self, events: AsyncIterator[str], work: asyncio.Task[Any]) -> None:
        super().__init__(events, media_type="text/event-stream")
        self._work = work

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._work.cancel()
