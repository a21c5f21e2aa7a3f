"""Starts the listeners, follows the exports, and stops without dropping a request."""

import asyncio
import contextlib
import logging
import signal
import sys
from collections.abc import Sequence
from typing import NamedTuple

from aiohttp import web
from aiohttp.http import HttpProcessingError

from onmt.errors import UserError
from onmt.serving.models import Models
from onmt.serving.rest import make_application
from onmt.serving.service import Service

logger = logging.getLogger(__name__)

STOP_SECONDS = 30

# A client that leaves, or that does not speak HTTP, is no fault of the server's.
_CLIENT_FAULTS = ConnectionError, HttpProcessingError, web.RequestPayloadError
_http_logger = logger.getChild("http")
_http_logger.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], _CLIENT_FAULTS))
)


class Addresses(NamedTuple):
    """A port of None is not opened, and 0 takes any free one."""

    host: str
    rest_port: int | None
    grpc_port: int | None
    allowed_origins: Sequence[str] = ()  # The sites whose scripts may call the REST port.

    def of(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


async def serve(models: Models, addresses: Addresses, poll_seconds: float) -> None:
    """Returns after SIGINT or SIGTERM, once the requests that were under way are answered."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        if sys.platform == "win32":  # Its event loop takes no handlers.
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        else:
            loop.add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        for service in models.services if poll_seconds else ():
            stack.callback(asyncio.create_task(_follow(service, poll_seconds)).cancel)
        if addresses.grpc_port is not None:
            await _listen_grpc(models, addresses, addresses.grpc_port, stack)
        if addresses.rest_port is not None:
            await _listen_rest(models, addresses, addresses.rest_port, stack)
        await stop.wait()
        logger.info("Stopping")


async def _follow(service: Service, seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        try:
            await asyncio.to_thread(service.versions.refresh)
        except OSError as error:
            logger.warning("Cannot look for new versions: %s", error)


async def _listen_rest(
    models: Models, addresses: Addresses, port: int, stack: contextlib.AsyncExitStack
) -> None:
    runner = web.AppRunner(
        make_application(models, addresses.allowed_origins),
        access_log=None,
        logger=_http_logger,
        keepalive_timeout=models.first.limits.max_idle_seconds,
        handler_cancellation=True,
        shutdown_timeout=STOP_SECONDS / 2,  # It waits for so long twice.
    )
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    try:
        await web.TCPSite(runner, addresses.host, port, backlog=1024).start()
    except OSError as error:
        raise UserError(f"Cannot listen at {addresses.of(port)}: {error.strerror}.") from None
    logger.info("Serving REST at http://%s", addresses.of(runner.addresses[0][1]))


async def _listen_grpc(
    models: Models, addresses: Addresses, port: int, stack: contextlib.AsyncExitStack
) -> None:
    from onmt.serving.rpc import make_server

    server = make_server(models)
    try:
        port = server.add_insecure_port(addresses.of(port))
    except RuntimeError:
        raise UserError(f"Cannot listen at {addresses.of(port)}. Is the port in use?") from None
    await server.start()
    stack.push_async_callback(server.stop, STOP_SECONDS)
    logger.info("Serving gRPC at %s", addresses.of(port))
