"""The HTTP routes: TensorFlow Serving's, and those for raw text, a page, health and metrics."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

from aiohttp import web

from onmt.inference.results import Translation
from onmt.serving import json_forms
from onmt.serving.limits import Code, Refusal
from onmt.serving.service import Service
from runtime.saved_model import DEFAULT_SIGNATURE

BODY_SECONDS = 30
_OPEN_PATHS = ("/", "/health")  # They hold nothing of the model, so they need no token.
_PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'"
)

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


def make_application(service: Service) -> web.Application:
    routes = _Routes(service)
    app = web.Application(middlewares=[routes.guard], client_max_size=service.limits.max_body_bytes)
    for model in (
        "/v1/models/{name:[^/:]+}",
        r"/v1/models/{name:[^/:]+}/versions/{version:[0-9]{1,18}}",
    ):
        app.router.add_get(model, routes.status)
        app.router.add_get(f"{model}/metadata", routes.metadata)
        app.router.add_post(f"{model}:predict", routes.predict)
    app.router.add_post("/translate", routes.translate)
    app.router.add_get("/", routes.page)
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


class _Routes:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._page = resources.files(__package__).joinpath("page.html").read_text("utf-8")

    @web.middleware
    async def guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if request.path not in _OPEN_PATHS:
                self._service.authorize(request.headers.get("Authorization", ""))
            if request.match_info.http_exception:
                raise _wrong_route(request)
            response = await handler(request)
        except Refusal as refusal:
            response = web.json_response({"error": str(refusal)}, status=refusal.code.value[0])
            if refusal.code is Code.UNAUTHENTICATED:
                response.headers["WWW-Authenticate"] = "Bearer"
            if refusal.code is Code.UNIMPLEMENTED:
                fault: Any = request.match_info.http_exception
                response.headers["Allow"] = fault.headers["Allow"]
        response.headers["X-Content-Type-Options"] = "nosniff"
        self._service.metrics.requests.labels("rest", response.status).inc()
        return response

    async def _body(self, request: web.Request) -> dict[str, Any]:
        limit = self._service.limits.max_body_bytes
        too_large = Refusal(
            f"The body is over the limit of {limit} bytes.", Code.RESOURCE_EXHAUSTED
        )
        if (request.content_length or 0) > limit:
            raise too_large
        try:
            body = json.loads(await asyncio.wait_for(request.read(), BODY_SECONDS))
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except asyncio.TimeoutError:
            raise Refusal(f"The body took over {BODY_SECONDS} s.", Code.DEADLINE_EXCEEDED) from None
        except ConnectionError:
            raise Refusal("The connection closed before the body's end.") from None
        except (ValueError, RecursionError, web.RequestPayloadError) as error:
            raise Refusal(f"JSON Parse error: {error}") from None
        if not isinstance(body, dict):
            raise Refusal("The body must be a JSON object.")
        return body

    async def status(self, request: web.Request) -> web.Response:
        statuses = self._service.statuses(*_model_of(request))
        listed = [{**status, "version": str(status["version"])} for status in statuses]
        return web.json_response({"model_version_status": listed})

    async def metadata(self, request: web.Request) -> web.Response:
        servable = self._service.servable(*_model_of(request))
        spec = {"name": self._service.name, "signature_name": "", "version": str(servable.version)}
        signatures = {DEFAULT_SIGNATURE: json_forms.describe_signature(servable.signature)}
        metadata = {"signature_def": {"signature_def": signatures}}
        return web.json_response({"model_spec": spec, "metadata": metadata})

    async def predict(self, request: web.Request) -> web.Response:
        self._service.servable(*_model_of(request))
        body = await self._body(request)
        servable = self._service.servable(*_model_of(request), body.get("signature_name") or "")
        inputs, outputs = (
            json_forms.read_inputs(body, servable),
            servable.signature.outputs,
        )
        arrays = await self._service.predict(servable, inputs, outputs)
        return web.json_response(json_forms.write_outputs(arrays, "instances" in body))

    async def translate(self, request: web.Request) -> web.Response:
        options = await self._body(request)
        text, with_attention = options.pop("text", None), options.pop("with_attention", False)
        texts = [text] if isinstance(text, str) else text
        servable = self._service.versions.current
        first, *others = servable.engine.settings.sources
        kind = str if first.tokenizer and not others else object
        if not isinstance(texts, list) or not all(isinstance(x, kind) for x in texts):
            raise Refusal('"text" must be a sentence, or a list of them.')
        if not isinstance(with_attention, bool):
            raise Refusal('"with_attention" must be true or false.')
        found = await self._service.translate(servable, texts, options, with_attention)
        return web.json_response(
            {"version": str(servable.version), "translations": list(map(_as_json, found))}
        )

    async def page(self, _: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": _PAGE_POLICY}
        return web.Response(text=self._page, content_type="text/html", headers=headers)

    async def health(self, _: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(body=self._service.metrics.text(), content_type="text/plain")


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
