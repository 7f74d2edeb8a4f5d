"""The application: its routes and its errors. It logs no request."""

import json
import logging
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import seqport
from seqport.errors import CheckFailed, DecodingFailed, SeqportError, TooLarge, Unavailable
from seqport.serve import files, libretranslate, native
from seqport.serve.middleware import RequestMiddleware
from seqport.serve.service import Service
from seqport.serve.settings import Refusal

log = logging.getLogger(__name__)

_STATUSES: dict[type, int] = {
    TooLarge: 413,
    CheckFailed: 500,
    DecodingFailed: 500,
    Unavailable: 503,
}


class Failure(BaseModel):
    error: str


def create_app(service: Service) -> FastAPI:
    failures: dict[int | str, Any] = {status: {"model": Failure} for status in ("4XX", "5XX")}
    app = FastAPI(title="seqport", version=seqport.__version__, responses=failures)
    app.include_router(libretranslate.routes(service))
    app.include_router(files.routes(service))
    app.include_router(native.routes(service))
    app.add_middleware(RequestMiddleware, bodies=service.bodies, metrics=service.metrics)
    if origins := [origin.rstrip("/") for origin in service.settings.cors_origin]:
        app.add_middleware(
            CORSMiddleware, origins, ["GET", "POST"], ["*"], expose_headers=["Retry-After"]
        )
    for kind in (
        SeqportError,
        MemoryError,
        HTTPException,
        ValidationError,
        RequestValidationError,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _answer_error)

    @app.get("/health", tags=["LibreTranslate"])
    @app.get("/health/live", tags=["operation"])
    async def live() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/health/ready", tags=["operation"])
    async def ready() -> dict[str, str]:
        """The port opens once the bundles have loaded. This answers 429 while a queue is full."""
        for served in service.catalog.by_name.values():
            served.admission.require_room()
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
    elif isinstance(error, MemoryError):
        status, message = 503, "the server has not enough memory"
        log.warning("a request ran out of memory outside the engine")
    else:
        status = error.status if isinstance(error, Refusal) else _STATUSES.get(type(error), 400)
    if status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(json.dumps({"error": message}), status, headers, "application/json")
