"""What a runner must put up with: a distant API server, and a cluster that changes under it.

Both run on the sandbox's event loop, and end with it.
"""

import asyncio
import time
from collections.abc import Iterable
from contextlib import closing, suppress

from scheduler.sandbox.api import Api
from scheduler.testing.builders import Manifest


async def delaying_proxy(port: int, round_trip: float) -> asyncio.Server:
    """A way to a loopback port. It passes bytes on, so each client keeps its own TLS and HTTP."""

    async def connect(requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with closing(client), suppress(ConnectionError, asyncio.CancelledError):
            replies, server = await asyncio.open_connection("127.0.0.1", port)
            with closing(server):
                delay = round_trip / 2
                await asyncio.gather(
                    _relay(requests, server, delay), _relay(replies, client, delay)
                )

    return await asyncio.start_server(connect, "127.0.0.1", 0, backlog=1024)


async def _relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    with suppress(ConnectionError):
        while chunk := await source.read(2**20):
            asyncio.get_running_loop().call_later(delay, _deliver, sink, chunk)
    await asyncio.sleep(delay)
    sink.close()


def _deliver(sink: asyncio.StreamWriter, chunk: bytes) -> None:
    if not sink.is_closing():
        sink.write(chunk)


async def start_changes(api: Api, changes: Iterable[Manifest], rate: int) -> asyncio.Task[None]:
    """Creates each node, and writes each pod's status. A slow reply does not slow the pace.

    Like a kubelet, it has one write under way for each pod: more would only conflict and pile up.
    """
    under_way: set[str] = set()

    async def write(manifest: Manifest) -> None:
        if manifest["kind"] == "Node":
            await api.create(manifest)
        else:
            pods, metadata = await api.resource("Pod"), manifest["metadata"]
            path = pods.path(metadata["namespace"], metadata["name"], "status")
            await api.patch(path, {"status": manifest["status"]})
        under_way.remove(manifest["metadata"]["name"])

    async def keep_writing() -> None:
        started = time.monotonic()
        async with asyncio.TaskGroup() as writes:
            for i, manifest in enumerate(changes):
                await asyncio.sleep(started + i / rate - time.monotonic())
                if (name := manifest["metadata"]["name"]) not in under_way:
                    under_way.add(name)
                    writes.create_task(write(manifest))

    return asyncio.create_task(keep_writing())
