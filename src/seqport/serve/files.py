"""LibreTranslate's routes for whole files."""

import asyncio
from pathlib import PurePosixPath
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field
from starlette.datastructures import UploadFile

from seqport.errors import TooLarge
from seqport.runtime import EXTENSIONS, STREAMED, WholeFile
from seqport.serve.disconnects import while_connected
from seqport.serve.downloads import Downloads
from seqport.serve.service import Service
from seqport.serve.settings import FILE_ROUTE, Refusal

# To LibreTranslate's clients, a .txt file is running text.
FORMATS = {k: v for k, v in EXTENSIONS.items() if v not in STREAMED} | {".txt": "text"}

_MOST_AT_ONCE = 4  # files, since each is held parsed until it is finished
_MOST_FIELDS = 20
_SEGMENTS_TO_DETECT = 100


class Upload(BaseModel):
    source: str = "auto"
    target: str
    api_key: str | None = None


class Warned(BaseModel):
    place: str = Field(description="a line or a key")
    warnings: list[str]


class Link(BaseModel):
    translatedFileUrl: str
    warnings: list[Warned] | None = Field(None, description="seqport's own")


def routes(service: Service) -> APIRouter:
    router, settings = APIRouter(tags=["LibreTranslate"]), service.settings
    downloads = Downloads(settings.max_download_bytes, settings.download_seconds)
    turns = asyncio.Semaphore(_MOST_AT_ONCE)

    @router.post(FILE_ROUTE, openapi_extra=_body(), response_model_exclude_none=True)
    async def translate_file(request: Request) -> Link:
        """The file's extension chooses its format."""
        async with request.form(max_files=1, max_fields=_MOST_FIELDS) as form:
            asked, file = Upload.model_validate({**request.query_params, **form}), form.get("file")
            service.authorize(request, asked.api_key)
            if not (isinstance(file, UploadFile) and file.filename):
                raise Refusal(400, "file: send one, in a multipart form")
            name = PurePosixPath(file.filename.replace("\\", "/"))
            if not (input_format := FORMATS.get(name.suffix.lower())):
                raise Refusal(400, f"file format not supported; these are: {' '.join(FORMATS)}")
            if (file.size or 0) > settings.max_file_bytes:
                raise TooLarge(f"the file is over {settings.max_file_bytes:,} bytes")
            if turns.locked():
                raise Refusal(429, "the server is busy with other files; try again shortly")
            async with turns:
                work = _translate(service, asked, await file.read(), input_format)
                content, warnings = await while_connected(request, work)
        url = request.url_for("download_file", filename=downloads.add(name.name, content))
        return Link(translatedFileUrl=str(url), warnings=warnings or None)

    @router.get("/download_file/{filename}", response_class=Response)
    async def download_file(filename: str) -> Response:
        """Whoever has the address can read the file. A browser saves it, and never shows it."""
        if (content := downloads.get(filename)) is None:
            raise Refusal(404, "there is no such file, or it has expired")
        headers = {
            "Content-Disposition": f'attachment; filename="{filename.partition(".")[2]}"',
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(content, headers=headers, media_type="application/octet-stream")

    return router


async def _translate(
    service: Service, asked: Upload, content: bytes, input_format: str
) -> tuple[bytes, list[Warned]]:
    source = asked.source
    if source.lower() == "auto":
        source = await run_in_threadpool(_detect, service, content, input_format, asked.target)
    if service.catalog.is_same_language(source, asked.target):
        return content, []
    served, source, target = service.catalog.for_pair(source, asked.target)
    options = served.options.replace(source_lang=source, target_lang=target, n_best=1)
    file, results = await served.translate_file(content, input_format, options)
    text = await run_in_threadpool(file.filled, [result.text for result in results])
    warnings = [
        Warned(place=file.place(index), warnings=list(result.all_warnings))
        for index, result in enumerate(results)
        if result.all_warnings
    ]
    return text.encode(), warnings


def _detect(service: Service, content: bytes, input_format: str, target: str) -> str:
    file = WholeFile(content, "the file", input_format)
    sample = map(file.text, range(min(len(file), _SEGMENTS_TO_DETECT)))
    return service.catalog.detect(" ".join(sample), target)[0]


def _body() -> dict[str, Any]:
    schema = Upload.model_json_schema()
    schema["properties"]["file"] = {"type": "string", "format": "binary"}
    schema["required"].append("file")
    return {"requestBody": {"content": {"multipart/form-data": {"schema": schema}}}}
