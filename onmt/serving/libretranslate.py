"""LibreTranslate's API, with a few further fields for glossaries and for the page."""

import asyncio
import json
import math
import secrets
import time
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote

from aiohttp import web

from onmt.documents.files import DocumentTranslation, DocumentTranslator
from onmt.documents.glossary import Glossary
from onmt.documents.translating import Sentence
from onmt.formats.documents import FORMATS, format_of, open_document
from onmt.formats.segments import Document, plain_text
from onmt.serving.bodies import read_fields
from onmt.serving.documents import with_translator
from onmt.serving.limits import Code, Refusal
from onmt.serving.models import Models, languages_of
from onmt.serving.service import Service
from onmt.text.file_kinds import DOCUMENT_SUFFIXES
from onmt.text.identification import likely_languages
from onmt.text.languages import closest_language, language_name, usual_code

DOWNLOAD_SECONDS, MAX_DOWNLOADS = 1800, 64
_PICTURES = 20  # The sentences of a text whose attention is sent.


class _Download(NamedTuple):
    expires: float
    name: str
    content: bytes


def _text(fields: Mapping[str, Any], key: str, default: str | None = None) -> str:
    if (value := fields.get(key) or default) is None:
        raise Refusal(f"Invalid request: missing {key} parameter")
    if not isinstance(value, str):
        raise Refusal(f"Invalid request: {key} must be text")
    return value


def _glossary(fields: Mapping[str, Any]) -> Glossary | None:
    """An object or a list of pairs, which a form gives as JSON. It is never a file's name."""
    try:
        terms = json.loads(x) if isinstance(x := fields.get("glossary") or None, str) else x
    except (ValueError, RecursionError):
        terms = ""
    if not isinstance(terms, dict | list | None):
        raise Refusal("Invalid request: glossary must map terms to their translations")
    return Glossary(terms) if terms else None


async def _fields_with_glossary(request: web.Request) -> dict[str, Any]:
    fields = await read_fields(request)
    return fields | {"glossary": await asyncio.to_thread(_glossary, fields)}


def _plain(document: Document) -> str:
    return " ".join(map(plain_text, document.segments[:200]))


def _detail(sentence: Sentence) -> dict[str, Any]:
    best = sentence.candidate(0).hypothesis
    attention = best.attention
    return {
        "source": sentence.text,
        "source_tokens": sentence.tokens,
        "tokens": best.tokens,
        "attention": None if attention is None else attention.astype(float).round(3).tolist(),
    }


class LibreTranslate:
    def __init__(self, models: Models) -> None:
        self._models = models
        self._downloads: dict[str, _Download] = {}

    def _pairs(self, services: Any) -> list[dict[str, Any]]:
        targets: dict[str, set[str]] = {}
        for service in services:
            sources, own = (
                list(map(usual_code, x)) for x in languages_of(service.versions.current.engine)
            )
            for code in [*sources, *own]:
                targets.setdefault(code, set()).update(own if code in sources else ())
        return [
            {"code": code, "name": language_name(code), "targets": sorted(own - {code})}
            for code, own in targets.items()
        ]

    async def languages(self, _: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._pairs, self._models.services))

    async def models(self, _: web.Request) -> web.Response:
        listed = [
            {
                "name": x.name,
                "version": str(x.versions.current.version),
                "languages": await asyncio.to_thread(self._pairs, [x]),
                "default": [
                    code and usual_code(code)
                    for code in x.versions.current.engine.settings.languages
                ],
            }
            for x in self._models.services
        ]
        return web.json_response(listed)

    async def settings(self, _: web.Request) -> web.Response:
        service = self._models.first
        return web.json_response(
            {
                "apiKeys": service.has_token,
                "keyRequired": service.has_token,
                "charLimit": -1,
                "filesTranslation": True,
                "suggestions": False,
                "supportedFilesFormat": [x for own in DOCUMENT_SUFFIXES.values() for x in own],
            }
        )

    async def detect(self, request: web.Request) -> web.Response:
        found = await asyncio.to_thread(likely_languages, _text(await read_fields(request), "q"))
        likely = [found[0], *(x for x in found[1:3] if x[1] > 0.1)]
        return web.json_response(
            [{"confidence": round(100 * p, 1), "language": x} for x, p in likely]
        )

    def _detected(self, text: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        """The likeliest language that can be translated, since a short text is easily mistaken."""
        services = (
            [self._models.chosen(fields["model"])] if fields.get("model") else self._models.services
        )
        known = [x for own in services for x in languages_of(own.versions.current.engine)[0]]
        found = likely_languages(text)
        code, p = next((x for x in found if closest_language(x[0], known)), found[0])
        code, p = found[0] if found[0][1] > 0.99 else (code, p)
        return {"confidence": round(100 * p, 1), "language": code}

    async def _translate(
        self, fields: Mapping[str, Any], content: bytes, name: str, kind: str | None, count: int
    ) -> tuple[list[DocumentTranslation], dict[str, Any]]:
        """The `count` best translations, and the other fields of the answer."""
        is_named = bool(fields.get("model"))
        source, target = (_text(fields, x, "" if is_named else None) for x in ("source", "target"))
        document = await asyncio.to_thread(open_document, content, name, kind)
        answer: dict[str, Any] = {}
        if source == "auto":
            answer["detectedLanguage"] = await asyncio.to_thread(
                self._detected, _plain(document), fields
            )
            source = answer["detectedLanguage"]["language"]
        if source and source == target:
            return [DocumentTranslation(content, [])], answer
        service: Service = (
            self._models.chosen(fields["model"])
            if is_named
            else self._models.between(source, target)
        )
        servable, has_details = service.versions.current, fields.get("details") is True

        def work(translator: DocumentTranslator) -> list[DocumentTranslation]:
            results = translator.segments(document)
            if has_details:
                sentences = [x for result in results for x in result.sentences if x.candidates]
                answer["sentences"] = [_detail(x) for x in sentences[:_PICTURES]]
                scores = (
                    sum(x.candidate(rank).hypothesis.score for x in sentences)
                    for rank in range(count)
                )
                answer["scores"] = [x if math.isfinite(x) else None for x in scores]
                answer["model"], answer["version"] = service.name, str(servable.version)
            ranks = range(count)
            return [
                translator.write(
                    document if not rank else open_document(content, name, kind), results, rank
                )
                for rank in ranks
            ]

        width = max(servable.engine.settings.options.beam_width, count)
        found = await with_translator(
            service,
            servable,
            work,
            {"beam_width": width, "n_best": count},
            languages=(source or None, target or None),
            glossary=fields["glossary"],
            with_attention=has_details,
        )
        return found, answer | ({"warnings": found[0].warnings} if found[0].warnings else {})

    async def translate(self, request: web.Request) -> web.Response:
        fields = await _fields_with_glossary(request)
        is_batch = isinstance(fields.get("q"), list) and bool(fields["q"])
        texts = fields["q"] if is_batch else [_text(fields, "q")]
        self._models.first.check_size(len(texts))
        if not all(isinstance(x, str) for x in texts):
            raise Refusal("Invalid request: q must be text, or a list of texts")
        if (kind := _text(fields, "format", "text")) not in FORMATS or kind == "docx":
            raise Refusal(f"{kind[:40]} format is not supported")
        if not (wanted := str(fields.get("alternatives") or 0)).isdecimal() or len(wanted) > 4:
            raise Refusal("Invalid request: alternatives parameter is not a number")
        count = min(int(wanted) + 1, self._models.first.limits.max_beam_width)

        async def one(text: str) -> dict[str, Any]:
            content = text.encode(errors="surrogatepass")
            (best, *others), answer = await self._translate(fields, content, "q", kind, count)
            ranks = {
                x.text: rank
                for rank, x in reversed(list(enumerate(others, 1)))
                if x.text != best.text
            }
            if int(wanted):
                answer["alternatives"] = sorted(ranks, key=ranks.__getitem__)
            if "scores" in answer:
                answer["scores"] = [answer["scores"][i] for i in (0, *sorted(ranks.values()))]
            return {"translatedText": best.text, **answer}

        tasks = [asyncio.ensure_future(one(text)) for text in texts]
        try:
            answers = await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
        if not is_batch:
            return web.json_response(answers[0])
        keys = dict.fromkeys(key for answer in answers for key in answer)
        return web.json_response({key: [x.get(key, []) for x in answers] for key in keys})

    async def translate_file(self, request: web.Request) -> web.Response:
        fields = await _fields_with_glossary(request)
        if not isinstance(file := fields.get("file"), web.FileField):
            raise Refusal("Invalid request: missing file parameter")
        path = PurePosixPath("".join(filter(str.isprintable, file.filename)).replace("\\", "/"))
        if not format_of(path.name):
            raise Refusal("Invalid request: file format not supported")
        with file.file:
            (result,), answer = await self._translate(fields, file.file.read(), path.name, None, 1)
        now, key = time.monotonic(), secrets.token_urlsafe(24)
        kept = [(k, x) for k, x in self._downloads.items() if x.expires > now][1 - MAX_DOWNLOADS :]
        name = f"{path.stem[:100]}_translated{path.suffix}"
        self._downloads = {
            **dict(kept),
            key: _Download(now + DOWNLOAD_SECONDS, name, result.content),
        }
        # Behind a proxy, its own address is what the client can reach.
        headers = request.headers
        scheme, host = (
            headers.get("X-Forwarded-Proto", request.scheme),
            headers.get("X-Forwarded-Host", request.host),
        )
        base = f"{scheme}://{host}{headers.get('X-Forwarded-Prefix', '').rstrip('/')}"
        return web.json_response({"translatedFileUrl": f"{base}/download_file/{key}", **answer})

    async def download(self, request: web.Request) -> web.Response:
        download = self._downloads.get(request.match_info["key"])
        if not download or download.expires < time.monotonic():
            raise Refusal("The file has expired. Translate it again.", Code.NOT_FOUND)
        disposition = f"attachment; filename*=UTF-8''{quote(download.name, safe='')}"
        return web.Response(
            body=download.content,
            content_type="application/octet-stream",
            headers={"Content-Disposition": disposition},
        )
