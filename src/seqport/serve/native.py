"""seqport's own routes: every search option, scores, and streaming."""

import asyncio
import dataclasses
import json
import typing
from collections.abc import AsyncIterator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, create_model

from seqport.errors import SeqportError
from seqport.options import SearchOptions
from seqport.runtime.call import Call, Result
from seqport.runtime.streaming import Transcript
from seqport.serve.scheduler import Ticket
from seqport.serve.service import Service, while_connected
from seqport.serve.settings import Refusal

_STRICT = ConfigDict(extra="forbid")
_OPTIONS: dict[str, Any] = {
    n: (kind, None) for n, kind in typing.get_type_hints(SearchOptions).items()
}
Options = create_model("Options", __config__=_STRICT, **_OPTIONS)


class Generate(BaseModel):
    model_config = _STRICT

    input: str | list[str | list[int]] = Field(
        description="a text, or a list of texts or of lists of ids"
    )
    model: str | None = Field(
        None, description="a bundle's folder name; needed if there are several"
    )
    options: Options = Field(default_factory=Options)  # type: ignore[valid-type]
    split_sentences: bool | None = None
    truncate: bool = False
    stream: bool = Field(False, description="server-sent events: each token, then the result")


class Generated(BaseModel):
    results: list[Result]


def routes(service: Service) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["seqport"])

    @router.post("/generate", response_model=Generated)
    async def generate(asked: Generate, request: Request) -> Any:
        """Options that are left out are the bundle's."""
        service.authorize(request)
        served = service.catalog.named(asked.model)
        changes = asked.model_dump(exclude_unset=True).get("options", {})
        call = Call(served.translator.codec, served.options.replace(**changes))
        _require_bounded(call.options)
        segments = [asked.input] if isinstance(asked.input, str) else asked.input
        if not asked.stream:
            split = service.splits(served, asked.split_sentences)
            if asked.split_sentences is None and call.options.target_prefix:
                split = False
            work = service.translate(served, call, segments, split, asked.truncate)
            return {"results": await while_connected(request, work)}
        if len(segments) != 1 or call.options.beams > 1 or asked.split_sentences:
            raise Refusal(400, "a stream takes one input, with one beam and no splitting")
        chosen: asyncio.Queue[int | None] = asyncio.Queue()
        ticket = Ticket(
            call, [call.codec.encode(segments[0], 1, asked.truncate)], chosen.put_nowait
        )
        served.scheduler.submit(ticket)
        ticket.done.add_done_callback(lambda _: chosen.put_nowait(None))
        return StreamingResponse(_events(ticket, chosen), media_type="text/event-stream")

    @router.get("/models")
    async def models() -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "precision": served.translator.manifest.precision,
                "device": served.translator.device,
                "limits": served.translator.manifest.limits,
                "options": served.options,
            }
            for name, served in service.catalog.by_name.items()
        ]

    return router


def _require_bounded(options: SearchOptions) -> None:
    """These would make every step of a batch slow."""
    if len(options.named_ids) > 4096:
        raise Refusal(413, "more than 4,096 ids in the options")


async def _events(ticket: Ticket, chosen: "asyncio.Queue[int | None]") -> AsyncIterator[str]:
    transcript, ids = Transcript(ticket.call), ticket.call.options.opening
    try:
        while True:
            for token in transcript.add(ids):
                yield _event(token=dataclasses.asdict(token))
            if (latest := await chosen.get()) is None:
                break
            ids = (latest,)
        yield _event(result=dataclasses.asdict(ticket.done.result()[0]))
    except SeqportError as error:
        yield _event(error=str(error))
    finally:
        ticket.done.cancel()


def _event(**content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"
