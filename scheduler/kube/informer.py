"""List and watch: one path for every kind."""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import Generic, TypeVar

import msgspec
import structlog

from scheduler.kube.client import Client, Query
from scheduler.kube.errors import ApiError, NoReply, RequestError, Status
from scheduler.kube.listing import pages, read_page
from scheduler.objects.meta import ApiObject

T = TypeVar("T", bound=ApiObject)

WATCH_SECONDS = 60
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.1, 2.0
# 410: the server no longer has that history. 504: it has not reached it, as after a restore.
_HISTORY_LOST = (410, 504)

log = structlog.get_logger()


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_events = msgspec.json.Decoder(_Event)


class Informer(Generic[T]):
    """Reports each change to the objects of one kind, also those missed while disconnected."""

    def __init__(
        self,
        client: Client,
        kind: type[T],
        on_update: Callable[[T], None],
        on_delete: Callable[[T], None],
        *,
        on_state: Callable[[], None] = lambda: None,
        namespace: str = "",
        selectors: Query | None = None,
        watch_seconds: int = WATCH_SECONDS,
    ) -> None:
        self.kind = kind
        self.keep_json = False  # also of the objects that would drop it
        self.known: dict[str, T] = {}
        self.current = False  # the list is complete, and the watch is not known to be broken
        self.error: RequestError | None = None  # why it is not current
        self.heard_at = time.monotonic()
        self._client = client
        self._on_update, self._on_delete, self._on_state = on_update, on_delete, on_state
        self._path = kind.collection_path(namespace)
        self._selectors = selectors or {}
        self._watch_seconds = watch_seconds
        self._version = ""
        self._following: asyncio.Task[None] | None = None

    async def run(self) -> None:
        """Follow the kind until cancelled."""
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await asyncio.wait([self._following])
            finally:
                self._following.cancel()
            if not self._following.cancelled():
                self._following.result()

    def relist(self) -> None:
        """Start over from a consistent read. Until that is done, `current` is false."""
        self._version = ""
        self._set_state(current=False)
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        while True:
            started = time.monotonic()
            try:
                if not self._version:
                    await self._list()
                version = self._version
                await self._watch()
                if self._version != version:
                    continue  # in a burst the server often ends a watch, and no time may be lost
            except RequestError as error:
                if error.status in _HISTORY_LOST and self._version:
                    log.info("watch expired, listing again", resource=self.kind.plural)
                    self._version = ""
                    self._set_state(current=False)
                else:
                    self._set_state(current=False, error=error)
                await asyncio.sleep(min(error.retry_after or 0, self._watch_seconds))
            # Whatever keeps ending the watch at once must not make this a busy loop.
            if time.monotonic() - started > _LAST_RETRY_SECONDS:
                pause = _FIRST_RETRY_SECONDS
            else:
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                pause = min(pause * 2, _LAST_RETRY_SECONDS)

    async def _list(self) -> None:
        missing = set(self.known)
        async for page in pages(self._client, self._path, self._selectors):
            self.heard_at = time.monotonic()
            for item in filter(None, map(self._decode, page.items or ())):
                missing.discard(item.key)
                self._update(item)
        for key in missing:
            self._on_delete(self.known.pop(key))
        self._version = page.metadata.resource_version

    async def _watch(self) -> None:
        # The server ends each watch on time, so one that runs over has gone silent.
        seconds = self._watch_seconds
        query = {
            **self._selectors,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": random.randint(max(seconds * 3 // 4, 1), seconds),
        }
        async with aclosing(self._client.stream(self._path, query, seconds * 1.25)) as stream:
            async for lines in stream:
                self.heard_at = time.monotonic()
                try:
                    events = _events.decode_lines(lines)
                except msgspec.DecodeError:
                    raise NoReply("the reply is not a Kubernetes watch") from None
                for event in events:
                    self._handle(event)
                if not self.current:
                    self._set_state(current=True)

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise ApiError(msgspec.json.decode(event.object, type=Status).code, bytes(event.object))
        self._version = self._apply(event).metadata.resource_version

    def _apply(self, event: _Event) -> ApiObject:
        """Returns the event's object, or at least its metadata."""
        item = None if event.type == "BOOKMARK" else self._decode(event.object)
        header = item or ApiObject.decode(event.object)
        if item and event.type != "DELETED":
            self._update(item)
        elif event.type == "DELETED" and (last := self.known.pop(header.key, None)):
            self._on_delete(item or last)
        return header

    def _update(self, item: T) -> None:
        old = self.known.get(item.key)
        if old is None or old.metadata.resource_version != item.metadata.resource_version:
            self.known[item.key] = item
            self._on_update(item)

    def _decode(self, json: msgspec.Raw) -> T | None:
        try:
            return self.kind.decode(json, self.keep_json)
        except msgspec.ValidationError as error:
            name = ApiObject.decode(json).key
            log.error("skipping an object", resource=self.kind.plural, name=name, error=str(error))
            return None

    def _set_state(self, *, current: bool, error: RequestError | None = None) -> None:
        self.current, self.error = current, error
        self._on_state()


class Arrivals(Informer[T]):
    """Reports each object that comes to match from now on. It lists none and keeps none."""

    async def _list(self) -> None:
        # With a selector, the server would search all objects to fill even this page.
        page = await read_page(self._client, self._path, {"limit": 1})
        self._version = page.metadata.resource_version

    def _apply(self, event: _Event) -> ApiObject:
        if event.type == "ADDED" and (item := self._decode(event.object)):
            self._on_update(item)
            return item
        return ApiObject.decode(event.object)
