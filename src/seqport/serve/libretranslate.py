"""LibreTranslate's wire format, so that its clients work unchanged."""

from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field, TypeAdapter

from seqport.serve.disconnects import while_connected
from seqport.serve.service import Service
from seqport.serve.settings import Refusal

_FORM = "application/x-www-form-urlencoded"
_OBJECT = TypeAdapter(dict[str, Any])


class Question(BaseModel):
    q: str | list[str]
    source: str = Field("auto", description="`auto` works where only one language fits")
    target: str
    format: str | None = Field("text", description="only `text`")
    alternatives: int | None = Field(0, ge=0, le=15)
    api_key: str | None = None


class Answer(BaseModel):
    translatedText: str | list[str]
    alternatives: list[str] | list[list[str]] | None = None


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


def routes(service: Service) -> APIRouter:
    router, schema = APIRouter(tags=["LibreTranslate"]), {"schema": Question.model_json_schema()}
    body = {"requestBody": {"content": dict.fromkeys(["application/json", _FORM], schema)}}

    @router.post("/translate", openapi_extra=body, response_model_exclude_none=True)
    async def translate(request: Request) -> Answer:
        """The fields may come as JSON, as a form, or in the query string."""
        asked = Question.model_validate(await _fields(request))
        service.authorize(request, asked.api_key)
        if (asked.format or "text") != "text":
            raise Refusal(400, "format must be text: this server does not translate HTML")
        served, source, target = service.catalog.for_pair(asked.source, asked.target)
        usual, wanted = served.options, 1 + (asked.alternatives or 0)
        options = usual.replace(
            source_lang=source,
            target_lang=target,
            beams=max(usual.beams, wanted),
            n_best=wanted,
            sample=usual.sample and wanted == 1,
        )
        texts = [asked.q] if isinstance(asked.q, str) else asked.q
        work = served.translate(
            texts, options, split_sentences=served.splits_by_default, from_strangers=True
        )
        results = await while_connected(request, work)
        best = [result.text for result in results]
        others = [
            list(dict.fromkeys(a.text for a in r.alternatives if a.text != r.text)) for r in results
        ]
        if isinstance(asked.q, str):
            return Answer(translatedText=best[0], alternatives=others[0] if wanted > 1 else None)
        return Answer(translatedText=best, alternatives=others if wanted > 1 else None)

    @router.get("/languages", response_model=list[Language])
    async def languages() -> Any:
        return service.catalog.languages()

    return router


async def _fields(request: Request) -> dict[str, Any]:
    sent: dict[str, Any] = {}
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_form = kind in (_FORM, "multipart/form-data")
    for pairs in request.query_params, *([await request.form(max_files=0)] if is_form else []):
        sent |= {**pairs, **({"q": pairs.getlist("q")} if len(pairs.getlist("q")) > 1 else {})}
    if not is_form and (body := await request.body()):
        sent |= _OBJECT.validate_json(body)
    return sent
