"""Translates documents on a server, with their sentences in its continuous batches."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, TypeVar

from onmt.documents.files import DocumentTranslator
from onmt.errors import UserError
from onmt.inference.requests import TranslationRequest
from onmt.inference.results import Translation
from onmt.serving.limits import Refusal
from onmt.serving.service import Service
from onmt.serving.versions import Servable

Result = TypeVar("Result")

# A document's thread mostly waits, and so must not take one of those that tokenize.
_THREADS = ThreadPoolExecutor(64, "onmt-document")


async def with_translator(
    service: Service,
    servable: Servable,
    work: Callable[[DocumentTranslator], Result],
    options: dict[str, Any],
    **arguments: Any,
) -> Result:
    """Runs `work` off the event loop. If the caller is cancelled, its sentences are dropped."""
    loop, limits, engine = asyncio.get_running_loop(), service.limits, servable.engine
    is_cancelled, running = threading.Event(), list[Future[list[Translation]]]()

    def run(requests: Sequence[TranslationRequest]) -> list[Translation]:
        if len(requests) > limits.max_document_sentences:
            raise Refusal(
                f"{len(requests)} sentences are over the limit of {limits.max_document_sentences}."
            )
        results: list[Translation] = []
        size = min(limits.max_request_sentences, limits.max_queued_sentences)
        for start in range(0, len(requests), size):
            if is_cancelled.is_set():
                raise CancelledError
            running[:] = [
                asyncio.run_coroutine_threadsafe(
                    service.run(servable, requests[start : start + size]), loop
                )
            ]
            results += running[0].result()
        return results

    def job() -> Result:
        chosen = engine.settings.options.changed(engine.settings.task, options)
        service.check_options(chosen, engine.settings.options)
        return work(
            DocumentTranslator(
                engine, run, chosen, max_tokens=limits.max_sentence_tokens, **arguments
            )
        )

    try:
        return await loop.run_in_executor(_THREADS, job)
    except UserError as error:
        raise Refusal(str(error)) from None
    finally:
        is_cancelled.set()
        for future in running:
            future.cancel()
