"""The application: its routes, its limits and its errors. It logs no request."""

import json
import os
import time
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import seqport
from seqport.errors import CheckFailed, SeqportError
from seqport.runtime.settings import available_cores
from seqport.runtime.translator import Translator
from seqport.serve import libretranslate, native
from seqport.serve.service import Service
from seqport.serve.settings import Refusal, ServerSettings


class Failure(BaseModel):
    error: str


def create_app(
    bundles: Sequence[str | os.PathLike[str]], settings: ServerSettings, **run: Any
) -> FastAPI:
    """`run` holds the fields of `RunSettings`."""
    # Few workers make wide batches of what waits; a single one would hold all up for a long line.
    run.setdefault("workers", max(2, (run.get("threads") or available_cores()) // 4))
    service = Service([Translator(bundle, **run) for bundle in bundles], settings)
    app = FastAPI(
        title="seqport", version=seqport.__version__, responses={"4XX": {"model": Failure}}
    )
    app.include_router(libretranslate.routes(service))
    app.include_router(native.routes(service))
    app.add_middleware(_Door, service=service)
    for kind in (
        SeqportError,
        HTTPException,
        ValidationError,
        RequestValidationError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _answer_error)

    @app.get("/health/live", tags=["operation"])
    async def live() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/health/ready", tags=["operation"])
    async def ready() -> dict[str, str]:
        """The port opens once the bundles have loaded. This answers 429 while a queue is full."""
        for served in service.catalog.by_name.values():
            served.scheduler.require_room()
        return {"status": "ok"}

    @app.get("/metrics", tags=["operation"], response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app


async def _answer_error(_: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), {}
    if isinstance(error, ValidationError | RequestValidationError):
        first = error.errors()[0]
        message = f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}"
    elif isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, dict(error.headers or {})
    elif isinstance(error, Refusal):
        status, headers = error.status, {"Retry-After": "1"} if error.status == 429 else {}
    elif isinstance(error, CheckFailed):
        status = 500
    return Response(json.dumps({"error": message}), status, headers, "application/json")


class _Door:
    """Counts answers, and stops reading a body at the limit."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._metrics, self._most = app, service.metrics, service.settings.max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        declared, began, read = Headers(scope=scope).get("content-length", ""), time.monotonic(), 0

        async def limited() -> Message:
            nonlocal read
            if not declared.isdecimal() or int(declared) <= self._most:
                message = await receive()
                if (read := read + len(message.get("body", b""))) <= self._most:
                    return message
            raise HTTPException(413, f"the body is over {self._most:,} bytes")

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = scope["path"] if "route" in scope else "other"  # a stray path is user text
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        return await self._app(scope, limited, counted)
