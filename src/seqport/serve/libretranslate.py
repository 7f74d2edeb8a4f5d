"""LibreTranslate's wire format, so that its clients work unchanged."""

import asyncio
import re
from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, TypeAdapter

from seqport.errors import on_line
from seqport.runtime import Result
from seqport.serve import files
from seqport.serve.disconnects import while_connected
from seqport.serve.service import Service
from seqport.serve.settings import Refusal, ServerSettings
from seqport.text.codec import checked

_FORM = "application/x-www-form-urlencoded"
_OTHER_FIELDS = 100  # that a form may have, beside its texts
_NOT_PROSE = re.compile(r"<[^<>]*>|\{[^{}]*\}|https?://\S+")
_OBJECT = TypeAdapter(dict[str, Any])


class Text(BaseModel):
    q: str | list[str]
    api_key: str | None = None


class Question(Text):
    source: str = "auto"
    target: str
    format: str | None = Field("text", description="`text` or `html`")
    alternatives: int | None = Field(0, ge=0, le=15)


class Detection(BaseModel):
    confidence: float = Field(description="from 0 to 100")
    language: str


class Answer(BaseModel):
    """Each field is a list of what it would be for one text, if `q` was a list."""

    translatedText: str | list[str]
    alternatives: list[str] | list[list[str]] | None = None
    detectedLanguage: Detection | list[Detection] | None = None
    warnings: list[str] | list[list[str]] | None = Field(None, description="seqport's own")


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


def routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["LibreTranslate"])

    @router.post("/translate", openapi_extra=_body(Question), response_model_exclude_none=True)
    async def translate(request: Request) -> Answer:
        """The fields may come as JSON, as a form, or in the query string."""
        asked = Question.model_validate(await _fields(request, service.settings))
        service.authorize(request, asked.api_key)
        if (asked.format or "text").lower() not in ("text", "html"):
            raise Refusal(400, "format must be text or html")
        texts, detected = [asked.q] if isinstance(asked.q, str) else asked.q, None
        service.settings.check_items(len(texts))
        if asked.source.lower() == "auto":
            detected = await run_in_threadpool(
                lambda: [_detect(service, t, asked.target) for t in texts]
            )
        sources = [each.language for each in detected] if detected else [asked.source] * len(texts)
        work = asyncio.create_task(_translate(service, asked, texts, sources))
        results = await while_connected(request, work)
        others = [
            [*dict.fromkeys(a.text for a in r.alternatives if a.text != r.text)] for r in results
        ]
        warnings = [list(result.all_warnings) for result in results]
        fields: dict[str, Any] = {
            "translatedText": [result.text for result in results],
            "alternatives": others if asked.alternatives else None,
            "detectedLanguage": detected,
            "warnings": warnings if any(warnings) else None,
        }
        return Answer(
            **{k: v[0] if v and isinstance(asked.q, str) else v for k, v in fields.items()}
        )

    @router.post("/detect", openapi_extra=_body(Text))
    async def detect(request: Request) -> list[Detection]:
        asked = Text.model_validate(await _fields(request, service.settings))
        service.authorize(request, asked.api_key)
        text = asked.q if isinstance(asked.q, str) else " ".join(asked.q)
        return [await run_in_threadpool(_detect, service, text, None)]

    @router.get("/languages", response_model=list[Language])
    async def languages() -> Any:
        return service.catalog.languages()

    @router.get("/frontend/settings")
    async def settings() -> dict[str, Any]:
        named = {each["code"]: each for each in service.catalog.languages()}
        source: Any = next((each for each in named.values() if each["targets"]), None)
        pair = {"source": source, "target": named[source["targets"][0]]} if source else {}
        has_key = service.settings.api_key is not None
        return {
            "charLimit": service.settings.max_body_bytes // 12,  # a form spells one in at most 12
            "frontendTimeout": 500,
            "apiKeys": has_key,
            "keyRequired": has_key,
            "suggestions": False,
            "filesTranslation": True,
            "supportedFilesFormat": list(files.FORMATS),
            "language": {
                side: {key: each[key] for key in ("code", "name")} for side, each in pair.items()
            },
        }

    return router


def _detect(service: Service, text: str, target: str | None) -> Detection:
    """Tags and addresses are English to a detector, whatever the text around them."""
    code, probability = service.catalog.detect(_NOT_PROSE.sub(" ", text), target)
    return Detection(confidence=round(100 * probability), language=code)


async def _translate(
    service: Service, asked: Question, texts: list[str], sources: list[str]
) -> list[Result]:
    """A text that is already in the target language comes back as it is, as in LibreTranslate."""
    by_source, results = defaultdict(list), dict[int, Result]()
    is_target = {s: service.catalog.is_same_language(s, asked.target) for s in set(sources)}
    for index, source in enumerate(sources):
        if is_target[source]:
            with on_line(index + 1):
                results[index] = Result(checked(texts[index]), [], 0.0)
        else:
            by_source[source].append(index)
    is_html = (asked.format or "").lower() == "html"
    wanted = 1 if is_html else 1 + (asked.alternatives or 0)  # as in LibreTranslate
    routed = [(service.catalog.for_pair(s, asked.target), group) for s, group in by_source.items()]
    for (served, source, target), group in routed:
        usual = served.options
        options = usual.replace(
            source_lang=source,
            target_lang=target,
            beams=max(usual.beams, wanted),
            n_best=wanted,
            sample=usual.sample and wanted == 1,
        )
        markup = "html" if is_html else None
        found = await served.translate(
            [texts[i] for i in group], options, markup=markup, from_strangers=True
        )
        results.update(zip(group, found, strict=True))
    return [results[index] for index in range(len(texts))]


def _body(model: type[BaseModel]) -> dict[str, Any]:
    content = {kind: {"schema": model.model_json_schema()} for kind in ("application/json", _FORM)}
    return {"requestBody": {"content": content}}


async def _fields(request: Request, settings: ServerSettings) -> dict[str, Any]:
    sent: dict[str, Any] = {}
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    is_form = kind in (_FORM, "multipart/form-data")
    most = settings.max_items + _OTHER_FIELDS
    forms = [await request.form(max_files=0, max_fields=most)] if is_form else []
    for pairs in request.query_params, *forms:
        sent |= {**pairs, **({"q": pairs.getlist("q")} if len(pairs.getlist("q")) > 1 else {})}
    if not is_form and (body := await request.body()):
        sent |= _OBJECT.validate_json(body)
    return sent
