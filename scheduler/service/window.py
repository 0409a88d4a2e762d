"""How far decisions may run ahead of their Bindings.

Deciding stops when the window is full and resumes when a good part is free, so that decisions stay
fresh and come in runs, which is quicker than one at a time. A bind that hangs, as on a slow
admission webhook, leaves the window, and a namespace with many of those sits out for a while.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from math import inf

import structlog

from scheduler.kube.client import WRITES_IN_FLIGHT, Client
from scheduler.objects.pods import Pod

_SIZE = 64
_RESUME_SHARE = 5 / 8
_PER_SECOND = 3000  # for a distant server, the window widens to allow this many binds
_BURST, _LULL_SECONDS = 16, 0.05

_PATIENCE_SECONDS = 1.0
_MOST_OVERDUE = 256  # each holds a connection, and a seat in the API server
_SIT_OUT_SECONDS = 1.0
_REVIEW_SECONDS = 0.25

log = structlog.get_logger()


class Window:
    def __init__(self, client: Client, qps: float, on_room: Callable[[], None]) -> None:
        self.is_full = False
        self._client, self._on_room = client, on_room
        # Waiting for our own rate limit is not hanging.
        self._patience = _PATIENCE_SECONDS + (WRITES_IN_FLIGHT / qps if qps > 0 else 0)
        self._size = _SIZE
        self._inside: dict[str, tuple[str, float]] = {}  # by UID: its namespace, and since when
        self._overdue = Counter[str]()  # by namespace
        self._sitting_out: dict[str, float] = {}  # namespaces, until when
        self._burst_at = -inf

    def enter(self, pod: Pod) -> None:
        self._inside[pod.uid] = pod.namespace, time.monotonic()
        if len(self._inside) >= self._size:
            self.is_full = True

    def leave(self, pod: Pod) -> None:
        if len(self._inside) >= _BURST:
            self._burst_at = time.monotonic()
        if not self._inside.pop(pod.uid, None):
            self._overdue -= Counter([pod.namespace])
            self._client.slots.add(-1)
        if self.is_full:
            self._open_if_room()

    def in_burst(self) -> bool:
        """Also in the moment between one run's replies and the next run."""
        return len(self._inside) >= _BURST or time.monotonic() - self._burst_at < _LULL_SECONDS

    def closed_until(self, namespace: str, now: float) -> float:
        """No pod of the namespace should be decided before then."""
        until = self._sitting_out.get(namespace, -inf)
        # The namespaces whose binds hang share one window's worth of them.
        if until <= now and self._overdue and self._overdue[namespace] >= self._share:
            if until == -inf:
                log.warning("binds hang; holding back the namespace's pods", namespace=namespace)
            until = self._sitting_out[namespace] = now + _SIT_OUT_SECONDS
        return until

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_REVIEW_SECONDS)
            self.review(time.monotonic())

    def review(self, now: float) -> None:
        needed = self._client.quickest_reply * _PER_SECOND
        self._size = int(min(max(needed, _SIZE), WRITES_IN_FLIGHT))
        for uid, (namespace, since) in list(self._inside.items()):
            if now - since < self._patience or self._overdue.total() >= _MOST_OVERDUE:
                break
            del self._inside[uid]
            self._overdue[namespace] += 1
            self._client.slots.add(+1)  # in place of the one that it holds
        for namespace, until in list(self._sitting_out.items()):
            if until <= now and namespace not in self._overdue:
                del self._sitting_out[namespace]
        if self.is_full:
            self._open_if_room()

    @property
    def _share(self) -> float:
        return _SIZE / len(self._overdue)

    def _open_if_room(self) -> None:
        if len(self._inside) <= self._size * _RESUME_SHARE:
            self.is_full = False
            self._on_room()
