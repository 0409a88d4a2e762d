"""Leader election on a Lease, interoperable with client-go's."""

import asyncio
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from math import ceil, inf
from typing import Protocol

import structlog

from scheduler.kube.client import Client
from scheduler.kube.clock import timestamp
from scheduler.kube.errors import RequestError
from scheduler.kube.informer import Informer
from scheduler.objects.leases import Lease

log = structlog.get_logger()


class Settings(Protocol):
    @property
    def resource_namespace(self) -> str: ...
    @property
    def resource_name(self) -> str: ...
    @property
    def lease_duration(self) -> float: ...
    @property
    def renew_deadline(self) -> float: ...
    @property
    def retry_period(self) -> float: ...


class Election:
    """Calls `on_change` with True or False as this replica starts and stops leading."""

    def __init__(
        self, client: Client, settings: Settings, on_change: Callable[[bool], None]
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.error: RequestError | None = None  # why the last round failed
        self._client, self._settings, self._on_change = client, settings, on_change
        self._collection = Lease.collection_path(settings.resource_namespace)
        self._path = f"{self._collection}/{settings.resource_name}"
        self._lease: Lease | None = None
        self._expires_at = 0.0  # by our own clock, since the holder's may differ
        self._leading = False
        self._renewed_at = (-inf, -inf)
        self._lapse: asyncio.TimerHandle | None = None
        self._doorbell = asyncio.Event()

    def holds(self) -> bool:
        """Whether a write may start now."""
        # The monotonic clock stands still while a machine sleeps, and the other can be set back.
        age = max(time.monotonic() - self._renewed_at[0], time.time() - self._renewed_at[1])
        return age < self._settings.renew_deadline

    async def run(self) -> None:
        """Campaign until cancelled. Watching lets a standby take a released Lease at once."""
        watch = Informer(
            self._client,
            Lease,
            self._ring,
            self._ring,
            namespace=self._settings.resource_namespace,
            selectors={"fieldSelector": f"metadata.name={self._settings.resource_name}"},
        )
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.run())
            while True:
                pause = self._settings.retry_period
                if not self._leading and not self.error:
                    pause = min(pause, max(self._expires_at - time.monotonic(), 0.01))
                with suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._doorbell.wait()
                self._doorbell.clear()
                await self.campaign()

    async def campaign(self) -> None:
        """One round: renew the Lease, or take it if it is free."""
        self._step_down_if_lapsed()
        try:
            try:
                await self._claim(read_first=not self._leading)
            except RequestError as error:
                if error.status not in (404, 409) or not self._lease:
                    raise
                await self._claim(read_first=True)  # someone else wrote it first
            self.error = None
        except RequestError as error:
            if str(error) != str(self.error):
                log.warning("cannot take or renew the Lease", lease=self._path, error=str(error))
            self.error = error

    async def release(self) -> None:
        """Hand the Lease over. Call it once `run` is cancelled and no write is under way."""
        held, self._renewed_at = self.holds(), (-inf, -inf)
        if held:
            try:
                try:
                    await self._give_up()
                except RequestError as error:
                    if error.status != 409:
                        raise
                    await self._give_up()  # a cancelled renewal landed meanwhile
            except RequestError as error:
                log.warning("cannot release the Lease; it will expire", error=str(error))

    async def _give_up(self) -> None:
        await self._read()
        if self._is_ours():
            await self._write({"holderIdentity": "", "leaseDurationSeconds": 1})
            log.info("released the Lease")

    async def _claim(self, *, read_first: bool) -> None:
        if read_first:
            await self._read()
        lease = self._lease
        spec: dict[str, object] = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": ceil(self._settings.lease_duration),
        }
        if not self._is_ours():
            self._set_leading(False)
            if time.monotonic() < self._expires_at:  # also if deleted: its holder may not know
                return
            transitions = lease.spec.lease_transitions + 1 if lease else 0
            spec |= {"acquireTime": timestamp(), "leaseTransitions": transitions}
        sent_at = time.monotonic(), time.time()
        await self._write(spec)
        self._step_down_if_lapsed()
        self._renewed_at = sent_at
        self._set_leading(True)
        # On time, even if a renewal hangs: stepping down hangs up on the writes under way.
        if self._lapse:
            self._lapse.cancel()
        left = sent_at[0] + self._settings.renew_deadline - time.monotonic()
        self._lapse = asyncio.get_running_loop().call_later(left, self._set_leading, False)

    async def _read(self) -> None:
        try:
            await self._request("GET", self._path)
        except RequestError as error:
            if error.status != 404:
                raise
            self._lease = None

    async def _write(self, spec: dict[str, object]) -> None:
        spec["renewTime"] = timestamp()
        if self._lease:
            old = self._lease.raw
            await self._request("PUT", self._path, old | {"spec": old.get("spec", {}) | spec})
        else:
            body = {"metadata": {"name": self._settings.resource_name}, "spec": spec}
            await self._request("POST", self._collection, body)

    async def _request(self, method: str, path: str, body: object = None) -> None:
        seconds = self._settings.renew_deadline / 2
        lease = Lease.decode(await self._client.request(method, path, body, seconds=seconds))
        if not self._lease or self._lease.spec != lease.spec:
            is_taken = lease.spec.holder_identity not in (None, "", self.identity)
            self._expires_at = time.monotonic() + lease.spec.lease_duration_seconds * is_taken
        self._lease = lease

    def _is_ours(self) -> bool:
        return self._lease is not None and self._lease.spec.holder_identity == self.identity

    def _ring(self, lease: Lease) -> None:
        if lease.spec.holder_identity != self.identity:
            self._doorbell.set()

    def _step_down_if_lapsed(self) -> None:
        if not self.holds():
            self._set_leading(False)

    def _set_leading(self, leading: bool) -> None:
        if leading != self._leading:
            self._leading = leading
            if not leading:
                self._renewed_at = (-inf, -inf)
            log.info("leading" if leading else "lost the Lease", identity=self.identity)
            self._on_change(leading)
