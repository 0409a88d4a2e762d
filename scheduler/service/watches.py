"""The informers that feed the engine, and whether they are all up to date."""

import asyncio
import time
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import structlog

from scheduler.cluster.model import OPTIONAL_KINDS, REQUIRED_KINDS
from scheduler.engine.daemons import DaemonRoom
from scheduler.engine.state import State
from scheduler.kube.client import Client, Query
from scheduler.kube.informer import Arrivals, Informer
from scheduler.kube.listing import UNFINISHED
from scheduler.objects.daemons import DaemonSet
from scheduler.objects.gangs import SUCCEEDED_MEMBERS, PodGroup, SucceededMember
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.service.inbox import Inbox
from scheduler.service.metrics import Metrics

_OPTIONAL: tuple[type[ApiObject], ...] = (DaemonSet, *OPTIONAL_KINDS)
_KINDS: tuple[type[ApiObject], ...] = (SucceededMember, *REQUIRED_KINDS, *_OPTIONAL)
# Succeeded pods take no room, so the server's cache is fresh enough. A consistent list of them
# could make it read every pod from etcd once more.
_SELECTORS: dict[type[ApiObject], Query] = {
    Pod: UNFINISHED,
    SucceededMember: SUCCEEDED_MEMBERS | {"resourceVersion": "0"},
}
_NOT_OFFERED = (403, 404)
# What a kubelet says when it disagrees with the scheduler, beside OutOf<resource>.
_ADMISSION_REASONS = ("NodeAffinity", "NodePorts", "TaintToleration", "UnexpectedAdmissionError")

log = structlog.get_logger()


class Watches:
    def __init__(
        self,
        client: Client,
        state: State,
        our_names: Collection[str],
        inbox: Inbox,
        metrics: Metrics,
        watch_seconds: int,
        on_gone: Callable[[str], None],
    ) -> None:
        self.has_synced = False  # whether it has ever been current
        self._on_gone = on_gone  # is told the UID of each deleted object
        self._state, self._inbox, self._metrics = state, inbox, metrics
        self._daemons = DaemonRoom(state, our_names)
        self._complaints: dict[type[ApiObject], str] = {}
        self._behind: set[type[ApiObject]] = set(_KINDS)
        self.informers: dict[type[ApiObject], Informer[Any]] = {}
        for kind in _KINDS:
            self.informers[kind] = Informer(
                client,
                kind,
                self._updated,
                self._deleted,
                on_state=partial(self._state_changed, kind),
                selectors=_SELECTORS.get(kind),
                watch_seconds=watch_seconds,
            )
        for kind in REQUIRED_KINDS + _OPTIONAL:
            metrics.watch_age.labels(kind.plural).set_function(partial(self._age, kind))

    @property
    def current(self) -> bool:
        """Whether every list is complete and no watch is known to be broken."""
        return not self._behind

    def problems(self) -> list[str]:
        return sorted(
            f"{kind.plural}: {self.informers[kind].error or 'listing'}" for kind in self._behind
        )

    def refusal(self) -> str | None:
        """The server's words, if it refuses us something that we cannot do without."""
        errors = (self.informers[kind].error for kind in REQUIRED_KINDS)
        return next((str(error) for error in errors if error and error.status in (401, 403)), None)

    def relist(self) -> None:
        for informer in self.informers.values():
            informer.relist()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for informer in self.informers.values():
                tasks.create_task(informer.run())
            while True:
                await asyncio.sleep(1)
                if self._daemons.due_at() <= time.monotonic():
                    self._inbox.put(self._daemons.expire)

    def _updated(self, item: ApiObject) -> None:
        self._inbox.put(partial(self._apply, self._daemons.update, item))

    def _deleted(self, item: ApiObject) -> None:
        self._inbox.put(partial(self._apply, self._daemons.delete, item))
        self._on_gone(item.uid)

    def _apply(
        self, change: Callable[[ApiObject, float], str], item: ApiObject, now: float
    ) -> None:
        self._metrics.event_seconds(change(item, now)).observe(time.monotonic() - now)

    def _age(self, kind: type[ApiObject]) -> float:
        if kind in self._state.cluster.unreadable:
            return 0.0  # there is no watch to go stale; the log names the gap
        return time.monotonic() - self.informers[kind].heard_at

    def _state_changed(self, kind: type[ApiObject]) -> None:
        informer = self.informers[kind]
        error = informer.error
        done_without = kind in _OPTIONAL and error is not None and error.status in _NOT_OFFERED
        if informer.current or done_without:
            self._behind.discard(kind)
            self.has_synced |= self.current
            self._inbox.put(partial(self._state.set_readable, kind, informer.current))
            if kind is Node:
                self._inbox.put(self._daemons.first_list_ended)
        else:
            self._behind.add(kind)
            self._inbox.ring()

        if error and self._complaints.get(kind) != str(error):
            self._complaints[kind] = str(error)
            effect = "pods that need them stay pending" if done_without else "scheduling is paused"
            if done_without and kind is DaemonSet:
                effect = "a joining node may fill up before their pods come"
            is_usual = kind is PodGroup and error.status == 404  # most clusters lack the CRD
            (log.debug if is_usual else log.warning)(
                f"cannot watch {kind.plural}; {effect}", error=str(error)
            )
        elif informer.current and kind in self._complaints:
            del self._complaints[kind]
            log.info(f"watching {kind.plural} again")


async def count_kubelet_rejections(
    client: Client, names: Collection[str], metrics: Metrics, leading: Callable[[], bool]
) -> None:
    """A kubelet fails a pod that it has no room for, as when two schedulers took the last slot."""

    def note(pod: Pod) -> None:
        reason = pod.status.reason
        refused = reason.startswith("OutOf") or reason in _ADMISSION_REASONS
        if refused and pod.spec.scheduler_name in names and leading():
            metrics.kubelet_rejections(reason).inc()
            log.warning("the kubelet rejected a pod", pod=pod.key, reason=reason)

    failed = {"fieldSelector": "status.phase=Failed"}
    await Arrivals(client, Pod, note, lambda _: None, selectors=failed).run()
