"""The secure port: TLS, with the API server deciding who may read each page."""

import asyncio
import hashlib
import ssl
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec
import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from scheduler.kube.client import Client
from scheduler.kube.errors import RequestError
from scheduler.kube.tls import server_context

_PROBES = ("/livez", "/healthz", "/readyz")
_VERDICT_SECONDS = 10.0  # how long a revoked permission may go on working
_VERDICTS_KEPT = 1024
_REVIEWS_IN_FLIGHT = 4  # so that callers cannot use up Berth's share of the API server
_REVIEW_SECONDS = 10.0

log = structlog.get_logger()


class CertificateError(Exception):
    pass


def tls(certificate: Path | None, key: Path | None) -> ssl.SSLContext:
    return _from_files(certificate, key) if certificate and key else _self_signed()


def _self_signed() -> ssl.SSLContext:
    from scheduler.kube.certificates import Authority  # slow to import, and seldom needed

    pair = Authority().issue("berth")
    return from_pem(pair.certificate + pair.key)


def from_pem(certificate_and_key: bytes) -> ssl.SSLContext:
    with tempfile.NamedTemporaryFile() as file:  # ssl reads keys from files only
        file.write(certificate_and_key)
        file.flush()
        return _load(Path(file.name), Path(file.name))


def _from_files(certificate: Path, key: Path) -> ssl.SSLContext:
    """Reads the files again for each connection, so that a renewal needs no restart."""
    context = newest = _load(certificate, key)

    def renew(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        nonlocal newest
        try:
            newest = _load(certificate, key)
        except CertificateError as error:
            log.warning("keeping the old certificate", error=str(error))
        connection.context = newest

    context.sni_callback = renew  # called whether or not the client names a server
    return context


def _load(certificate: Path, key: Path) -> ssl.SSLContext:
    context = server_context()
    try:
        context.load_cert_chain(certificate, key, password="")  # never prompt for one
    except OSError as error:
        mismatch = "they are not a PEM certificate and its unencrypted key"
        cause = mismatch if isinstance(error, ssl.SSLError) else error.strerror
        raise CertificateError(f"cannot serve TLS with {certificate} and {key}: {cause}") from None
    return context


@web.middleware
async def probes_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """For the plain port, which must not give away what the secure one guards."""
    if request.path not in _PROBES:
        raise web.HTTPNotFound(text="this port serves only the probes: use the secure port")
    return await handler(request)


def authorization(client: Client) -> Middleware:
    """Lets a request through if it is a probe, or if its bearer token may `get` its path."""
    reviewer = _Reviewer(client)

    @web.middleware
    async def authorize(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path in _PROBES or request.match_info.http_exception:
            return await handler(request)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token or not token.isascii():
            status = 401
        else:
            status = await reviewer.status(token, request.path)
        return await handler(request) if status == 200 else web.Response(status=status)

    return authorize


class _Reviewer:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_REVIEWS_IN_FLIGHT)
        self._verdicts: dict[tuple[bytes, str], tuple[int, float]] = {}  # oldest first

    async def status(self, token: str, path: str) -> int:
        """200, 401 or 403; or 503 if the API server does not say."""
        key = (hashlib.sha256(token.encode()).digest(), path)
        status, expiry = self._verdicts.get(key, (0, 0.0))
        if time.monotonic() < expiry:
            return status
        try:
            async with asyncio.timeout(_REVIEW_SECONDS), self._turns:
                status = await self._ask(token, path)
        except (RequestError, TimeoutError) as error:
            log.warning("cannot check a caller of the secure port", error=str(error) or "timed out")
            return 503
        self._verdicts.pop(key, None)
        self._verdicts[key] = (status, time.monotonic() + _VERDICT_SECONDS)
        if len(self._verdicts) > _VERDICTS_KEPT:
            del self._verdicts[next(iter(self._verdicts))]
        return status

    async def _ask(self, token: str, path: str) -> int:
        identity = await self._review("authentication.k8s.io/v1/tokenreviews", {"token": token})
        if not identity.get("authenticated"):
            return 401
        user = identity["user"]
        question = {
            "user": user["username"],
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "nonResourceAttributes": {"verb": "get", "path": path},
        }
        access = await self._review("authorization.k8s.io/v1/subjectaccessreviews", question)
        return 200 if access["allowed"] else 403

    async def _review(self, resource: str, spec: object) -> Any:
        reply = await self._client.request("POST", f"/apis/{resource}", {"spec": spec})
        return msgspec.json.decode(reply)["status"]
