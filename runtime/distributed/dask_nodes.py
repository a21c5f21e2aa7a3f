"""Dask's scheduler, worker and client, each bound to one address, with optional mutual TLS."""

import asyncio
import contextlib
import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from runtime.graph.errors import FailedPreconditionError, InvalidArgumentError

# Dask always starts an HTTP server. It gets no routes, and stays on loopback.
_NO_HTTP = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
_COMPRESSIONS = {"": None, "deflate": "zlib", "gzip": "zlib", "lz4": "lz4", "zstd": "zstd"}


class TLS(NamedTuple):
    """The PEM files for mutual TLS between the tasks of a cluster.

    Attributes:
        ca_file: The certificate authority, which must have signed every peer's certificate.
        cert_file: This task's certificate.
        key_file: Its private key, unless `cert_file` holds that too.
    """

    ca_file: str
    cert_file: str
    key_file: str | None = None


def is_loopback(hosts: Iterable[str]) -> bool:
    """Whether every host resolves, and only to loopback addresses."""
    try:
        addresses = {x[4][0] for host in hosts for x in socket.getaddrinfo(host, None)}
    except OSError:
        return False
    return all(ipaddress.ip_address(x).is_loopback for x in addresses)


class Dask:
    """Configures Dask, and creates its nodes."""

    def __init__(self, tls: TLS | None, compression: str, connect_seconds: float) -> None:
        try:
            import dask
            import distributed
            from distributed.protocol.compression import compressions
        except ImportError:
            message = "Parameter servers need Dask: pip install '.[dask]'."
            raise FailedPreconditionError(message) from None
        usable = [k for k, x in _COMPRESSIONS.items() if x in compressions]
        if compression not in usable:
            choices = f"{', '.join(filter(None, usable))}; lz4 and zstd need their packages"
            raise InvalidArgumentError(f"rpc_options.compression_algorithm must be in {choices}.")
        settings: dict[str, Any] = {
            "comm.compression": _COMPRESSIONS[compression],
            "comm.timeouts.connect": connect_seconds,
            "scheduler.http.routes": [],
            "scheduler.worker-ttl": None,
            "worker.http.routes": [],
            "worker.profile.enabled": False,
        }
        dask.config.set({f"distributed.{key}": value for key, value in settings.items()})
        if not logging.getLogger().isEnabledFor(logging.DEBUG):
            # Dask would log a traceback for each lost peer, under its own names for them.
            for name in ("distributed", "distributed.client", "tornado"):
                logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        self._api: Any = distributed
        self._connect_seconds = connect_seconds
        self._protocol, self._security = "tls" if tls else "tcp", self._make_security(tls)

    def client(self, host: str, port: int) -> Any:
        """Raises OSError at once if nothing listens there.

        Dask itself would back off for seconds between attempts, and so miss a short job.
        """
        socket.create_connection((host, port), self._connect_seconds).close()
        address = self._address(host, port)
        return self._api.Client(address, security=self._security, direct_to_workers=True)

    def scheduler(self, host: str, port: int) -> contextlib.AbstractContextManager[Any]:
        return self._serving(self._api.Scheduler, host, port, jupyter=False)

    def worker(
        self, host: str, port: int, scheduler: tuple[str, int]
    ) -> contextlib.AbstractContextManager[Any]:
        options = {"scheduler_ip": self._address(*scheduler), "nthreads": 1, "memory_limit": 0}
        return self._serving(self._api.Worker, host, port, **options)

    def _address(self, host: str, port: int) -> str:
        return f"{self._protocol}://{f'[{host}]' if ':' in host else host}:{port}"

    def _make_security(self, tls: TLS | None) -> Any:
        if not tls:
            return self._api.Security(require_encryption=False)
        files: dict[str, Any] = {}
        for role in ("client", "scheduler", "worker"):
            files |= {f"tls_{role}_cert": tls.cert_file, f"tls_{role}_key": tls.key_file}
        security = self._api.Security(require_encryption=True, tls_ca_file=tls.ca_file, **files)
        try:
            security.get_connection_args("client")
        except (OSError, ssl.SSLError) as error:
            paths = ", ".join(filter(None, tls))
            raise InvalidArgumentError(f"Cannot use {paths} for TLS: {error}.") from None
        return security

    @contextlib.contextmanager
    def _serving(self, kind: Any, host: str, port: int, **options: Any) -> Iterator[Any]:
        """Runs a scheduler or a worker on an event loop in a background thread."""

        async def start() -> Any:
            where = {"host": host, "port": port, "protocol": self._protocol}
            return await kind(security=self._security, **where, **_NO_HTTP, **options)

        loop = asyncio.new_event_loop()
        threading.Thread(target=loop.run_forever, daemon=True).start()
        try:
            try:
                node = asyncio.run_coroutine_threadsafe(start(), loop).result()
            except RuntimeError as error:
                cause = error.__cause__ or error
                raise FailedPreconditionError(f"Cannot listen at {host}:{port}: {cause}.") from None
            try:
                yield node
            finally:
                with contextlib.suppress(Exception):  # Its peers may be gone.
                    asyncio.run_coroutine_threadsafe(node.close(), loop).result(5)
        finally:
            loop.call_soon_threadsafe(loop.stop)
