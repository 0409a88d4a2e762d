"""HTTP and TLS to extenders."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, TypeVar
from urllib.parse import unquote_to_bytes

import structlog
from msgspec import Raw

from scheduler.config import Config
from scheduler.framework.extender import Call, Steps, UnknownOutcome
from scheduler.framework.http_extender import HttpExtender
from scheduler.framework.statuses import PluginError
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials, CredentialsError
from scheduler.kube.errors import ApiError, NoReply, RequestError
from scheduler.kube.tls import tls_context

T = TypeVar("T")

log = structlog.get_logger()


class ExtenderClient:
    """An async context manager. Entering raises CredentialsError if a certificate is unusable."""

    def __init__(self, config: Config, may_write: Callable[[], bool] = lambda: True) -> None:
        self._may_write = may_write  # asked just before a bind leaves
        self._servers: dict[object, tuple[HttpExtender, Client]] = {
            each: (each, Client(partial(_credentials, each))) for each in config.extenders
        }
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as exits:
            for _, client in self._servers.values():
                client.may_write = self._may_write
                await exits.enter_async_context(client)
            self._exits = exits.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def run(self, steps: Steps[T]) -> T:
        """Make each call that the steps ask for, and return their result."""
        try:
            call = next(steps)
            while True:
                try:
                    reply = await (self._send(call) if call else asyncio.sleep(0, b""))
                except PluginError as error:
                    log.warning("an extender failed", error=str(error))
                    call = steps.throw(error)
                else:
                    call = steps.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result

    async def _send(self, call: Call) -> bytes:
        extender, client = self._servers[call.extender]
        send = client.write if call.verb == extender.bind_verb else client.request
        try:
            async with asyncio.timeout(extender.timeout):  # also over retries after a 429
                return await send("POST", f"/{call.verb}", Raw(call.body), seconds=extender.timeout)
        except TimeoutError:
            error: RequestError = NoReply(f"no reply within {extender.timeout:g} s")
        except RequestError as failure:
            error = failure
        cause = f"code {error.status}" if isinstance(error, ApiError) else error
        url = f"{extender.name.rstrip('/')}/{call.verb}"
        # A 500 is the extender's own last word; a higher code may be that of a proxy in between.
        kind = UnknownOutcome if error.may_have_landed and error.status != 500 else PluginError
        raise kind(f"failed {call.verb} with extender at URL {url}, {cause}")


def _credentials(extender: HttpExtender) -> Credentials:
    """Read again every minute, so that rotated certificates are picked up."""
    tls = extender.tls_config
    try:
        # The ssl module takes a key only from a file.
        with TemporaryDirectory() as private:
            paths = [
                _as_file(tls.ca_data, Path(private, "ca")) or tls.ca_file or None,
                _as_file(tls.cert_data, Path(private, "cert")) or tls.cert_file or None,
                _as_file(tls.key_data, Path(private, "key")) or tls.key_file or None,
            ]
            contents = tuple(Path(path).read_bytes() for path in paths if path)
            context = tls_context(*paths, not tls.insecure, contents)
    except OSError as error:
        raise CredentialsError(f"cannot load tlsConfig of {extender.name}: {error}") from None
    user, _, password = (extender.login or "").partition(":")
    basic = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return Credentials(
        server=extender.name.rstrip("/"),
        tls=context,
        authorization=f"Basic {basic}" if extender.login else None,
        server_name=tls.server_name or None,
    )


def _as_file(data: bytes, path: Path) -> str | None:
    return str(path) if data and path.write_bytes(data) else None
