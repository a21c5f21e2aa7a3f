"""Reads a request's body, within the server's limits."""

import asyncio
import contextlib
import json
from collections.abc import Iterator
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from onmt.serving.limits import Code, Refusal

BODY_SECONDS = 30


@contextlib.contextmanager
def _refusing(request: web.Request, kind: str) -> Iterator[None]:
    limit = request.client_max_size
    too_large = Refusal(f"The body is over the limit of {limit} bytes.", Code.RESOURCE_EXHAUSTED)
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        yield
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except asyncio.TimeoutError:
        raise Refusal(f"The body took over {BODY_SECONDS} s.", Code.DEADLINE_EXCEEDED) from None
    except ConnectionError:
        raise Refusal("The connection closed before the body's end.") from None
    except (
        LookupError,
        ValueError,
        RecursionError,
        HttpProcessingError,
        web.RequestPayloadError,
    ) as error:
        raise Refusal(f"{kind} Parse error: {error}") from None


async def read_json(request: web.Request) -> dict[str, Any]:
    with _refusing(request, "JSON"):
        body = json.loads(await asyncio.wait_for(request.read(), BODY_SECONDS))
    if not isinstance(body, dict):
        raise Refusal("The body must be a JSON object.")
    return body


async def read_fields(request: web.Request) -> dict[str, Any]:
    """Those of the query, and of a form or JSON. `curl -d` sends JSON under the type of a form."""
    if "fields" not in request:
        with _refusing(request, "Form"):
            is_multipart = request.content_type == "multipart/form-data"
            start = b"" if is_multipart else await asyncio.wait_for(request.read(), BODY_SECONDS)
            is_encoded = request.content_type == "application/x-www-form-urlencoded"
            is_form = is_multipart or (
                is_encoded and b"=" in start and start.lstrip()[:1] not in b"{["
            )
            fields = dict(await asyncio.wait_for(request.post(), BODY_SECONDS)) if is_form else {}
        if not is_form and (start or "q" not in request.query):
            fields = await read_json(request)
        is_libre = "text" not in fields
        request["fields"] = {**(request.query if is_libre else {}), **fields}
    found: dict[str, Any] = request["fields"]
    return found
