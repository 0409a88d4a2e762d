"""Bounds on the requests that Berth makes."""

import asyncio
import time
from collections import deque
from enum import IntEnum


class Urgency(IntEnum):
    """Who goes first when writes have to wait."""

    BIND = 0  # and evictions
    STATUS = 1
    EVENT = 2


class Slots:
    """A semaphore that serves the most urgent waiter first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: list[deque[asyncio.Future[None]]] = [deque() for _ in Urgency]

    async def acquire(self, urgency: Urgency) -> None:
        if self._free > 0:
            self._free -= 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting[urgency].append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release()  # the slot came just as we gave up
            raise

    def release(self) -> None:
        self.add(1)

    def add(self, count: int) -> None:
        """Make more slots, or take some away as they come free."""
        self._free += count
        for line in self._waiting:
            while line and self._free > 0:
                turn = line.popleft()
                if not turn.cancelled():
                    turn.set_result(None)
                    self._free -= 1


class RateLimit:
    """A token bucket: `qps` requests a second, and up to `burst` at once after a lull."""

    def __init__(self, qps: float, burst: int) -> None:
        self._interval = 1 / qps
        self._credit = (max(burst, 1) - 1) * self._interval
        self._next = float("-inf")
        self._line = Slots(1)

    async def wait(self, urgency: Urgency) -> None:
        await self._line.acquire(urgency)
        try:
            now = time.monotonic()
            self._next = max(self._next + self._interval, now - self._credit)
            if self._next > now:
                await asyncio.sleep(self._next - now)
        finally:
            self._line.release()
