"""seqport's own routes: every search option, scores, and streaming."""

import asyncio
import dataclasses
import json
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field, create_model

from seqport.errors import SeqportError, first_line
from seqport.fields import settings_of
from seqport.options import SearchOptions, TextOptions, Truncation
from seqport.runtime import Result, Token
from seqport.serve.disconnects import EventStream, while_connected
from seqport.serve.served import ServedBundle
from seqport.serve.service import Service
from seqport.serve.settings import Refusal
from seqport.text.codec import Segment

_MOST_NAMED_IDS = 4096  # each one makes every step slower
_STRICT = ConfigDict(extra="forbid")
_OPTIONS: dict[str, Any] = {  # `SearchOptions` checks their values
    name: (each.kind, Field(None, description=f"{each.help} {each.rule.capitalize()}".strip()))
    for name, each in settings_of(SearchOptions).items()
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
    raw: bool | None = None
    split_sentences: bool | None = None
    protect: bool | None = Field(None, description="patterns are the server's to set: --protect")
    checks: bool | None = Field(None, description="flag a doubtful sentence, after trying it again")
    glossary: dict[str, str] | None = None
    markup: Literal["html", "xml"] | None = None
    alignment: bool | None = None
    truncate: Truncation | None = None
    keep_special_tokens: bool | None = None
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
        options = served.options.replace(**changes)
        if len(options.named_ids) > _MOST_NAMED_IDS:
            raise Refusal(413, f"more than {_MOST_NAMED_IDS:,} ids in the options")
        segments = [asked.input] if isinstance(asked.input, str) else asked.input
        text = asked.model_dump(include=set(settings_of(TextOptions)), exclude_none=True)
        if asked.stream:
            if len(segments) != 1 or options.beams > 1:
                raise Refusal(400, "a stream takes one input, with one beam")
            return await _stream(request, served, segments, options, text)
        work = served.translate(segments, options, **text)
        return {"results": await while_connected(request, work)}

    @router.get("/models")
    async def models() -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "sha256": served.translator.bundle.sha256,
                "notes": served.translator.manifest.notes,
                "precision": served.translator.manifest.precision,
                "device": served.translator.device,
                "limits": served.translator.manifest.limits,
                "options": served.options,
            }
            for name, served in service.catalog.by_name.items()
        ]

    return router


async def _stream(
    request: Request,
    served: ServedBundle,
    segments: Sequence[Segment],
    options: SearchOptions,
    text: dict[str, Any],
) -> EventStream:
    """The response begins with the first token, so that a refusal still gets its own status."""
    tokens = asyncio.Queue[Token | None]()
    loop = asyncio.get_running_loop()

    def on_token(token: Token) -> None:
        if token.id >= 0 or token.text:  # otherwise it has only warnings, which the result gives
            loop.call_soon_threadsafe(tokens.put_nowait, token)

    work = served.translate(segments, options, on_token, **text)
    work.add_done_callback(lambda _: tokens.put_nowait(None))

    async def events(token: Token | None) -> AsyncIterator[str]:
        while token is not None:
            yield _event(token={"id": token.id, "text": token.text})
            token = await tokens.get()
        try:
            yield _event(result=dataclasses.asdict(work.result()[0]))
        except (SeqportError, MemoryError) as error:
            yield _event(error=first_line(error))

    try:
        if (first := await while_connected(request, tokens.get())) is None:
            work.result()
    except BaseException:
        work.cancel()
        raise
    return EventStream(events(first), work)


def _event(**content: object) -> str:
    return f"data: {json.dumps(content)}\n\n"
