"""The HTTP routes: TensorFlow Serving's, and those for raw text, a page, health and metrics."""

import contextlib
import math
from collections.abc import Awaitable, Callable, Collection
from importlib import resources
from typing import Any

from aiohttp import web

from onmt.errors import UserError
from onmt.inference.results import Translation
from onmt.serving import json_forms
from onmt.serving.bodies import read_fields, read_json
from onmt.serving.libretranslate import LibreTranslate
from onmt.serving.limits import Code, Refusal
from onmt.serving.models import Models
from runtime.saved_model import DEFAULT_SIGNATURE

_PAGE_FILES = {"index.html": "text/html", "style.css": "text/css", "script.js": "text/javascript"}
_PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:"
)
# They give only the models' languages, so they need no token. A download's name is a secret.
_OPEN_PATHS, _OPEN_FOLDERS = (
    ("/", "/health", "/languages", "/frontend/settings"),
    ("/page/", "/download_file/"),
)
_KEYED_PATHS = "/translate", "/detect", "/translate_file"  # They take the token as `api_key` too.

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def make_application(models: Models, allowed_origins: Collection[str] = ()) -> web.Application:
    libre = LibreTranslate(models)
    routes, limits = _Routes(models, libre, allowed_origins), models.first.limits
    app = web.Application(middlewares=[routes.guard], client_max_size=limits.max_body_bytes)
    for model in (
        "/v1/models/{name:[^/:]+}",
        r"/v1/models/{name:[^/:]+}/versions/{version:[0-9]{1,18}}",
    ):
        app.router.add_get(model, routes.status)
        app.router.add_get(f"{model}/metadata", routes.metadata)
        app.router.add_post(f"{model}:predict", routes.predict)
    app.router.add_post("/translate", routes.translate)
    app.router.add_post("/translate_file", libre.translate_file)
    app.router.add_get("/download_file/{key}", libre.download)
    app.router.add_post("/detect", libre.detect)
    app.router.add_get("/languages", libre.languages)
    app.router.add_post("/languages", libre.languages)
    app.router.add_get("/frontend/settings", libre.settings)
    app.router.add_get("/frontend/models", libre.models)
    app.router.add_get("/", routes.page)
    app.router.add_get(r"/page/{file:style\.css|script\.js}", routes.page)
    app.router.add_get("/health", routes.health)
    for path in ("/metrics", "/monitoring/prometheus/metrics"):
        app.router.add_get(path, routes.metrics)
    return app


def _model_of(request: web.Request) -> tuple[str, int | None]:
    version = request.match_info.get("version")
    return request.match_info["name"], None if version is None else int(version)


def _wrong_route(request: web.Request) -> Refusal:
    method, path, fault = request.method, request.path, request.match_info.http_exception
    if path.startswith("/v1/"):  # TensorFlow Serving's clients know this answer.
        return Refusal(f"Malformed request: {method} {path}. There is no such route.")
    if isinstance(fault, web.HTTPMethodNotAllowed):
        allowed = " or ".join(sorted(fault.allowed_methods))
        return Refusal(f"{path} takes {allowed}, not {method}.", Code.UNIMPLEMENTED)
    return Refusal(f"There is no route {path}. To translate, POST to /translate.", Code.NOT_FOUND)


def _refusal_response(request: web.Request, refusal: Refusal) -> web.Response:
    response = web.json_response({"error": str(refusal)}, status=refusal.code.value[0])
    if refusal.code is Code.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    if refusal.code is Code.UNIMPLEMENTED:
        fault: Any = request.match_info.http_exception
        response.headers["Allow"] = fault.headers["Allow"]
    return response


class _Routes:
    def __init__(self, models: Models, libre: LibreTranslate, origins: Collection[str]) -> None:
        self._models, self._libre, self._origins = models, libre, origins
        folder = resources.files(__package__) / "page"
        self._page = {name: folder.joinpath(name).read_text("utf-8") for name in _PAGE_FILES}

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        origin = request.headers.get("Origin")
        is_allowed = origin is not None and ("*" in self._origins or origin in self._origins)
        response: web.StreamResponse
        try:
            if is_allowed and request.method == "OPTIONS":
                allowed = {"Access-Control-Allow-Headers": "Authorization, Content-Type"}
                response = web.Response(status=204, headers=allowed)
            else:
                await self._authorize(request)
                if request.match_info.http_exception:
                    raise _wrong_route(request)
                response = await handler(request)
        except (Refusal, UserError) as error:
            response = _refusal_response(
                request, error if isinstance(error, Refusal) else Refusal(str(error))
            )
        if origin and is_allowed:
            response.headers["Access-Control-Allow-Origin"] = origin
        if self._origins:
            response.headers["Vary"] = "Origin"
        response.headers["X-Content-Type-Options"] = "nosniff"
        self._models.first.metrics.requests.labels("rest", response.status).inc()
        return response

    async def _authorize(self, request: web.Request) -> None:
        service, header, key = self._models.first, request.headers.get("Authorization", ""), None
        if request.path in _OPEN_PATHS or request.path.startswith(_OPEN_FOLDERS):
            return
        if service.has_token and not header and request.path in _KEYED_PATHS:
            with contextlib.suppress(Refusal):
                key = (await read_fields(request)).get("api_key")
        try:
            service.authorize(f"Bearer {key}" if key else header)
        except Refusal:
            if key:
                raise Refusal("Invalid API key", Code.PERMISSION_DENIED) from None
            raise

    async def status(self, request: web.Request) -> web.Response:
        statuses = self._models.named(request.match_info["name"]).statuses(*_model_of(request))
        listed = [{**status, "version": str(status["version"])} for status in statuses]
        return web.json_response({"model_version_status": listed})

    async def metadata(self, request: web.Request) -> web.Response:
        service = self._models.named(request.match_info["name"])
        servable = service.servable(*_model_of(request))
        spec = {"name": service.name, "signature_name": "", "version": str(servable.version)}
        signatures = {DEFAULT_SIGNATURE: json_forms.describe_signature(servable.signature)}
        metadata = {"signature_def": {"signature_def": signatures}}
        return web.json_response({"model_spec": spec, "metadata": metadata})

    async def predict(self, request: web.Request) -> web.Response:
        service = self._models.named(request.match_info["name"])
        service.servable(*_model_of(request))
        body = await read_json(request)
        servable = service.servable(*_model_of(request), body.get("signature_name") or "")
        inputs = json_forms.read_inputs(body, servable)
        arrays = await service.predict(servable, inputs, servable.signature.outputs)
        return web.json_response(json_forms.write_outputs(arrays, "instances" in body))

    async def translate(self, request: web.Request) -> web.Response:
        options = dict(await read_fields(request))
        if "text" not in options and options.keys() & {"q", "source", "target"}:
            return await self._libre.translate(request)
        text, with_attention = options.pop("text", None), options.pop("with_attention", False)
        texts = [text] if isinstance(text, str) else text
        service, _ = self._models.chosen(options.pop("model", None)), options.pop("api_key", None)
        servable = service.versions.current
        first, *others = servable.engine.settings.sources
        kind = str if first.tokenizer and not others else object
        if not isinstance(texts, list) or not all(isinstance(x, kind) for x in texts):
            raise Refusal('"text" must be a sentence, or a list of them.')
        if not isinstance(with_attention, bool):
            raise Refusal('"with_attention" must be true or false.')
        found = await service.translate(servable, texts, options, with_attention)
        return web.json_response(
            {"version": str(servable.version), "translations": list(map(_as_json, found))}
        )

    async def page(self, request: web.Request) -> web.Response:
        name, headers = (
            request.match_info.get("file", "index.html"),
            {"Content-Security-Policy": _PAGE_POLICY},
        )
        return web.Response(text=self._page[name], content_type=_PAGE_FILES[name], headers=headers)

    async def health(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=self._models.first.metrics.text(), content_type="text/plain")


def _as_json(translation: Translation) -> dict[str, Any]:
    hypotheses = []
    for x in translation.hypotheses:
        fields = {"text": x.text, "tokens": x.tokens, "score": x.score, "is_cut_off": x.is_cut_off}
        if x.attention is not None:
            fields["attention"] = x.attention.astype(float).round(4).tolist()
        if math.isfinite(x.score):  # JSON has no infinity, which marks one that does not exist.
            hypotheses.append(fields)
    return {
        "text": translation.text,
        "source_tokens": translation.source_tokens,
        "hypotheses": hypotheses,
    }
