"""A loopback proxy in front of a real API server, and the faults that it can inject.

A fault is a coroutine that is handed a `Call` and returns the response for the client.
"""

import asyncio
import json
import re
import ssl
import tempfile
import threading
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from urllib.parse import unquote

import aiohttp
from aiohttp import web

from scheduler.kube.certificates import Authority

BINDINGS = "POST .*/binding"
POD_WATCH = r"GET /api/v1/pods\?.*phase!=Failed.*watch=true"
POD_LIST = r"GET /api/v1/pods\?.*phase!=Failed.*limit="
LEASE = ".* /apis/coordination"

_PASSED_ON = ("Accept", "Authorization", "Content-Type", "Retry-After", "User-Agent")


@dataclass
class Rule:
    pattern: str
    fault: object
    times: float
    calls: list = field(default_factory=list)

    def lift(self):
        self.times = 0


class Call:
    def __init__(self, proxy, request, body):
        self.line = f"{request.method} {unquote(request.raw_path)}"
        self.query, self.body = dict(request.query), body
        self.status = None  # the API server's, once it has answered
        self._proxy, self._request, self.connection = proxy, request, request.transport

    def hang_up(self):
        if self.connection:
            self.connection.abort()
        return web.Response()

    async def fetch(self):
        """The API server's whole reply."""
        async with self._send() as reply:
            self.status, body = reply.status, await reply.read()
            return web.Response(status=reply.status, body=body, headers=_passed_on(reply))

    async def relay(self, pieces=lambda chunk: [chunk]):
        """Passes the reply on as it comes."""
        if "watch" not in self.query:
            return await self.fetch()
        async with self._send() as reply:
            self.status = reply.status
            response = await self.begin(status=reply.status, headers=_passed_on(reply))
            async for chunk in reply.content.iter_any():
                for piece in pieces(chunk):
                    await self.unless_silenced()
                    await response.write(piece)
                    await asyncio.sleep(0)
            await self.unless_silenced()
            return response

    async def begin(self, **head):
        """A response whose body is yet to be written."""
        response = web.StreamResponse(**head)
        await response.prepare(self._request)
        return response

    async def unless_silenced(self):
        if self.connection in self._proxy.silenced:
            await asyncio.Future()

    def _send(self):
        request = self._request
        return self._proxy.upstream.request(
            request.method,
            request.path,
            params=self.query,
            data=self.body or None,
            headers=_passed_on(request),
        )


class Proxy:
    """A context manager. It passes the client's token on, and has a certificate of its own."""

    def __init__(self, sandbox, host="127.0.0.1", authority=None, serving=None):
        self.silenced = set()
        self._sandbox, self._host = sandbox, host
        self._folder = Path(tempfile.mkdtemp(dir=sandbox.folder))
        if not authority:
            signer = Authority()
            authority, serving = signer.certificate, signer.issue("proxy")
        self._authority = authority
        (self._folder / "serving.pem").write_bytes(serving.certificate + serving.key)
        self._rules, self._open = [], set()

    def __enter__(self):
        self._sandbox.run(self._start())
        return self

    def __exit__(self, *_):
        self._sandbox.run(self._stop())

    def kubeconfig(self, source=None, *, user=None, **cluster):
        """A copy of a kubeconfig that leads here. Keywords override fields of its cluster."""
        document = json.loads((source or self._sandbox.kubeconfig).read_text())
        authority = b64encode(self._authority).decode()
        document["clusters"][0]["cluster"] = {
            "server": self.server,
            "certificate-authority-data": authority,
            **{name.replace("_", "-"): value for name, value in cluster.items()},
        }
        if user is not None:
            document["users"][0]["user"] = user
        path = self._folder / f"kubeconfig-{len(list(self._folder.iterdir()))}"
        path.write_text(json.dumps(document))
        return path

    def on(self, pattern, fault=Call.relay, times=inf):
        """Applies the fault to requests whose line matches. The latest rule goes first."""
        self._rules.insert(0, Rule(pattern, fault, times))
        return self._rules[0]

    def cut(self, pattern):
        """Breaks the connections of the matching requests that are under way."""

        async def cut():
            for call in self._open:
                if re.match(pattern, call.line):
                    call.hang_up()

        self._sandbox.run(cut())

    def silence(self):
        """Every connection so far, busy or idle, stays open but carries nothing more."""
        self.silenced |= {each.transport for each in self._runner.server.connections}

    async def _handle(self, request):
        call, fault = Call(self, request, await request.read()), Call.relay
        await call.unless_silenced()
        for rule in self._rules:
            if len(rule.calls) < rule.times and re.match(rule.pattern, call.line):
                rule.calls.append(call)
                fault = rule.fault
                break
        self._open.add(call)
        try:
            with suppress(aiohttp.ClientError, ConnectionError):  # either end may be gone
                return await fault(call)
            return call.hang_up()
        finally:
            self._open.discard(call)

    async def _start(self):
        self.upstream = aiohttp.ClientSession(
            self._sandbox.server,
            connector=aiohttp.TCPConnector(limit=0, ssl=self._sandbox.client.credentials.tls),
            timeout=aiohttp.ClientTimeout(),
        )
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self._folder / "serving.pem")
        server = web.Server(self._handle, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        host = f"[{self._host}]" if ":" in self._host else self._host
        self.server = f"https://{host}:{self.port}"

    async def _stop(self):
        self._rules = [Rule("", lose_request, inf)]
        await self._runner.cleanup()
        await self.upstream.close()


def _passed_on(message):
    return {name: message.headers[name] for name in _PASSED_ON if name in message.headers}


def answer(status, *, lands=False, body=None, headers=None):
    """Answers in the API server's stead. It gets the request only if that `lands`."""

    async def fault(call):
        if lands:
            await call.fetch()
        text = body or json.dumps({"kind": "Status", "code": status, "message": "injected"})
        return web.Response(status=status, text=text, headers=headers)

    return fault


async def lose_request(call):
    return call.hang_up()


async def lose_reply(call):
    await call.fetch()
    return call.hang_up()


class Hold:
    """Keeps requests, or their replies, until released. They go on even if the client has left."""

    def __init__(self, *, replies=False, hang_up=False):
        self._replies, self._hang_up = replies, hang_up
        self._released = threading.Event()

    def release(self):
        self._released.set()

    async def wait(self):
        while not self._released.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def __call__(self, call):
        reply = await call.fetch() if self._replies else None
        if self._hang_up:
            call.hang_up()
        await self.wait()
        return await call.relay() if reply is None else reply
