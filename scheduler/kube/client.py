"""HTTP to the API server."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from importlib.metadata import version
from math import inf
from typing import Any, Self
from urllib.parse import quote, urlencode
from weakref import WeakSet

import aiohttp
import msgspec
import structlog
from aiohttp.connector import Connection
from yarl import URL

from scheduler.kube.credentials import Credentials, CredentialsError
from scheduler.kube.errors import ApiError, NoReply, NotSent, RequestError
from scheduler.kube.limits import RateLimit, Slots, Urgency

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"

WRITES_IN_FLIGHT = 128
_TIMEOUT_SECONDS = 65.0  # just over the API server's own limit
_THROTTLED_TRIES = 10
_CREDENTIALS_SECONDS = 60.0

Query = Mapping[str, str | int]
# Is told each request's method, its status (0 for none) and its duration in seconds.
RequestObserver = Callable[[str, int, float], None]

log = structlog.get_logger()


class _Connector(aiohttp.TCPConnector):
    """Tells a request that never left from one that got no reply."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=60)
        self._used, self._retired = WeakSet[Any](), WeakSet[Any]()

    def retire_connections(self) -> None:
        """Requests under way go on, but later ones dial anew."""
        self._retired |= self._used

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        try:
            while (connection := await super().connect(*args, **kwargs)).protocol in self._retired:
                connection.close()
        except (aiohttp.ClientHttpProxyError, aiohttp.ClientProxyConnectionError):
            raise NotSent("cannot connect through the proxy") from None  # its URL may hold a secret
        except TimeoutError:
            raise NotSent("cannot connect: timed out") from None
        except (aiohttp.ClientError, OSError) as error:
            cause = getattr(error, "os_error", error)
            raise NotSent(f"cannot connect: {str(cause) or repr(cause)}") from None
        self._used.add(connection.protocol)
        return connection


class _Body(aiohttp.BytesPayload):
    """JSON that asks for leave as it is written, so that nothing can wait in between."""

    def __init__(
        self, body: object, content_type: str, allowed: Callable[[], bool] = lambda: True
    ) -> None:
        super().__init__(msgspec.json.encode(body), content_type=content_type)
        self._allowed = allowed

    async def write_with_length(self, *args: Any, **kwargs: Any) -> None:
        if not self._allowed():
            raise NotSent("this replica does not hold the Lease")
        await super().write_with_length(*args, **kwargs)


def _session(connector: _Connector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        cookie_jar=aiohttp.DummyCookieJar(),
        read_bufsize=2**20,
        headers={
            "Accept": JSON,
            "Accept-Encoding": "identity",  # next to the server, gzip only costs both ends CPU
            "User-Agent": f"berth/{version('berth-scheduler')}",
        },
    )


@lru_cache(maxsize=256)
def _url(server: str, path: str) -> URL:
    return URL(server + quote(path, safe="/:"), encoded=True)


@lru_cache(maxsize=32)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, connect=min(seconds * 0.9, 10))


def _refusal(reply: aiohttp.ClientResponse, body: bytes) -> ApiError:
    return ApiError(reply.status, body, reply.headers.get("Retry-After", ""))


class Client:
    """Use it as an async context manager. Every failure is a `RequestError`."""

    def __init__(
        self,
        load_credentials: Callable[[], Credentials],
        *,
        rate_limit: RateLimit | None = None,
    ) -> None:
        self.may_write: Callable[[], bool] = lambda: True
        self.observer: RequestObserver | None = None
        self.slots = Slots(WRITES_IN_FLIGHT)
        self.quickest_reply = inf  # in seconds: about the way there and back
        self._load_credentials = load_credentials
        self._rate_limit = rate_limit
        self._refused = asyncio.Event()
        self._exits = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self.credentials = await asyncio.to_thread(self._load_credentials)
        # A connection keeps the buffers that a busy watch has grown. In one pool, the watches
        # would come round to every connection, and memory would creep up for hours.
        self._connectors = _Connector(), _Connector()
        self._requests, self._watches = [
            await self._exits.enter_async_context(_session(each)) for each in self._connectors
        ]
        self._exits.callback(asyncio.create_task(self._renew_credentials()).cancel)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._exits.aclose()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        seconds: float = _TIMEOUT_SECONDS,
    ) -> bytes:
        """A request that waits for nothing: reads, and the Lease."""
        data = None if body is None else _Body(body, content_type)
        return await self._send(method, path, data, query, seconds)

    async def write(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        urgency: Urgency = Urgency.BIND,
        query: Query | None = None,
        content_type: str = JSON,
        seconds: float = _TIMEOUT_SECONDS,
    ) -> bytes:
        """A write that waits its turn, and leaves only if `may_write` agrees at that moment."""
        if self._rate_limit:
            await self._rate_limit.wait(urgency)
        await self.slots.acquire(urgency)
        try:
            data = _Body({} if body is None else body, content_type, self.may_write)
            return await self._send(method, path, data, query, seconds)
        finally:
            self.slots.release()

    async def stream(self, path: str, query: Query, seconds: float) -> AsyncGenerator[bytes, None]:
        """Yield the reply in runs of whole lines, the first one empty, for at most `seconds`."""
        try:
            async with self._start(self._watches, "GET", path, None, query, seconds) as reply:
                self._note("GET", reply.status, None)
                if reply.status >= 300:
                    raise _refusal(reply, await reply.read())
                yield b""
                unfinished: list[bytes] = []
                async for chunk in reply.content.iter_any():
                    lines, newline, rest = chunk.rpartition(b"\n")
                    if newline:
                        yield b"".join([*unfinished, lines])
                        unfinished.clear()
                    unfinished.append(rest)
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._no_reply(error, seconds) from None

    async def _send(
        self, method: str, path: str, data: _Body | None, query: Query | None, seconds: float
    ) -> bytes:
        for _ in range(_THROTTLED_TRIES):
            started, status = time.monotonic(), 0
            try:
                reply = await self._start(self._requests, method, path, data, query, seconds)
                status, answer = reply.status, await reply.read()  # which frees the connection
            except (aiohttp.ClientError, TimeoutError) as error:
                raise self._no_reply(error, seconds) from None
            finally:
                self._note(method, status, started)
            if status < 300:
                self.quickest_reply = min(self.quickest_reply, time.monotonic() - started)
                return answer
            # Without Retry-After, a 429 is a verdict (a disruption budget's), not throttling.
            if status != 429 or (pause := _refusal(reply, answer).retry_after) is None:
                break
            await asyncio.sleep(min(pause, seconds))
        raise _refusal(reply, answer)  # in a variable, it would form a cycle with its traceback

    def _start(
        self,
        session: aiohttp.ClientSession,
        method: str,
        path: str,
        data: _Body | None,
        query: Query | None,
        seconds: float,
    ) -> "aiohttp.client._RequestContextManager":
        credentials = self.credentials
        url = _url(credentials.server, path)
        return session.request(
            method,
            URL(f"{url}?{urlencode(query)}", encoded=True) if query else url,
            data=data,
            headers=credentials.headers,
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            proxy=credentials.proxy,
            allow_redirects=False,
            timeout=_timeout(seconds),
        )

    def _note(self, method: str, status: int, started: float | None) -> None:
        if status == 401:
            self._refused.set()
        if self.observer and started is not None:
            self.observer(method, status, time.monotonic() - started)

    def _no_reply(self, error: Exception, seconds: float) -> RequestError:
        if isinstance(error.__cause__, NotSent):
            return error.__cause__
        if not isinstance(error, TimeoutError):
            return NoReply(f"connection lost ({type(error).__name__})")
        # What silenced this connection, such as a load balancer's failover, silenced the idle ones.
        for connector in self._connectors:
            connector.retire_connections()
        return NoReply(f"no reply within {seconds:g} s")

    async def _renew_credentials(self) -> None:
        """Read them again before they expire, or else every minute, and soon after a 401."""
        while True:
            await asyncio.sleep(1)
            # Short of the end, since a plugin may hand out the same ones until very near it.
            expiry = self.credentials.expires_at
            seconds = (expiry - time.time()) * 0.8 if expiry else _CREDENTIALS_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._refused.wait()
            self._refused.clear()
            try:
                fresh = await asyncio.to_thread(self.credentials.reload or self._load_credentials)
                if fresh.server != self.credentials.server:
                    raise CredentialsError("the kubeconfig now names another server")
                self.credentials = fresh
            except CredentialsError as error:
                log.warning("keeping the old credentials", error=str(error))
