"""A list, read page by page."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec

from scheduler.kube.client import Client, Query
from scheduler.kube.errors import NoReply

UNFINISHED = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}  # for pods
_PAGE_SIZE = 1000


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


_pages = msgspec.json.Decoder(Page)


async def pages(client: Client, path: str, selectors: Query) -> AsyncGenerator[Page, None]:
    """At least one page, even of an empty list. The server makes the next while we read one."""
    query = {**selectors, "limit": _PAGE_SIZE}
    page = await read_page(client, path, query)
    while token := page.metadata.next_page:
        coming = asyncio.create_task(read_page(client, path, query | {"continue": token}))
        try:
            await asyncio.sleep(0)  # for the request to leave
            yield page
            page = await coming
        finally:
            coming.cancel()
    yield page


async def read_page(client: Client, path: str, query: Query) -> Page:
    try:
        return _pages.decode(await client.request("GET", path, query=query))
    except msgspec.DecodeError:
        raise NoReply("the reply is not a Kubernetes list") from None
