"""Keeping the status of PodGroups current.

kopf reports changes to the groups. Their members come from Berth's own informer: counts need a
list that is known to be complete, and the deletions that a lost watch hides.
"""

import asyncio
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, ClassVar

import msgspec
import structlog

from scheduler.controller.watch import watch
from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.errors import RequestError
from scheduler.objects.gangs import GANG_LABEL, PodGroup, gang_of
from scheduler.objects.meta import ApiObject, Part

_FINAL = ("Finished", "Failed")
_ROUND_SECONDS = 1.0  # so that a large gang's start is a few writes, not one for each member

log = structlog.get_logger()


class Status(Part, frozen=True):
    phase: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0


def status_of(phases: Iterable[str], size: int, old: Status) -> Status:
    """From the members' phases, by the rules of scheduler-plugins, whose API this is."""
    count = Counter(phases)
    running, succeeded, failed = count["Running"], count["Succeeded"], count["Failed"]
    if old.phase in _FINAL:  # cleaning up the pods does not undo what they did
        return Status(old.phase, running, max(succeeded, old.succeeded), max(failed, old.failed))
    if succeeded >= size:
        phase = "Finished"
    elif failed and failed + running + succeeded >= size:
        phase = "Failed"
    elif running + succeeded >= size:
        phase = "Running"
    else:
        phase = "Scheduling" if count.total() >= size else "Pending"
    return Status(phase, running, succeeded, failed)


class _Group(PodGroup, frozen=True):
    status: Status = Status()


class _MemberSpec(Part, frozen=True):
    scheduler_name: str = ""


class _MemberStatus(Part, frozen=True):
    phase: str = ""


class _Member(ApiObject, frozen=True):
    plural: ClassVar[str] = "pods"

    spec: _MemberSpec = _MemberSpec()
    status: _MemberStatus = _MemberStatus()


class GroupStatuses:
    """Every replica does this. They write the same, and only over the version that they read."""

    def __init__(self, client: Client, names: Collection[str], manager: str) -> None:
        self._client, self._names, self._manager = client, names, manager
        labelled = {"labelSelector": GANG_LABEL}
        self._pods = watch(client, _Member, labelled, self._update, self._delete)
        self._gang_by_pod: dict[str, str] = {}
        self._members: dict[str, dict[str, _Member]] = {}
        self._stale: set[str] = set()

    async def group_changed(self, namespace: str | None, name: str | None, **_: Any) -> None:
        """A handler for kopf."""
        self._stale.add(f"{namespace}/{name}")

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._pods.run())
            while True:
                await asyncio.sleep(_ROUND_SECONDS)
                await self._round()

    async def _round(self) -> None:
        failures = []
        for key in list(self._stale):
            if not self._pods.current:
                break
            self._stale.remove(key)
            try:
                await self._refresh(key)
            except msgspec.ValidationError as error:
                log.warning("skipping a PodGroup", group=key, error=str(error))
            except RequestError as error:
                if error.status == 404:  # a gang needs no PodGroup, and a cluster no CRD
                    continue
                self._stale.add(key)
                if error.status != 409:
                    failures.append(str(error))
        if failures:
            log.warning("cannot update PodGroups", count=len(failures), error=failures[0])

    async def _refresh(self, key: str) -> None:
        schedulers = {pod.spec.scheduler_name for pod in self._members.get(key, {}).values()}
        if schedulers and schedulers.isdisjoint(self._names):
            return
        namespace, name = key.split("/")
        path = f"{PodGroup.collection_path(namespace)}/{name}"
        group = _Group.decode(await self._client.request("GET", path), keep_json=True)
        # A group without pods is ours if it was before.
        writers = (each.get("manager") for each in group.raw["metadata"].get("managedFields", ()))
        if not schedulers and self._manager not in writers:
            return
        phases = (pod.status.phase for pod in self._members.get(key, {}).values())
        status = status_of(phases, max(group.spec.min_member, 1), group.status)
        if not self._pods.current:  # the watch broke meanwhile
            self._stale.add(key)
        elif status != group.status:
            version = {"resourceVersion": group.metadata.resource_version}
            await self._client.request(
                "PATCH",
                f"{path}/status",
                {"metadata": version, "status": msgspec.structs.asdict(status)},
                query={"fieldManager": self._manager},
                content_type=MERGE_PATCH,
            )

    def _update(self, pod: _Member) -> None:
        self._delete(pod)  # its label may have changed
        if key := gang_of(pod):
            self._gang_by_pod[pod.key] = key
            self._members.setdefault(key, {})[pod.key] = pod
            self._stale.add(key)

    def _delete(self, pod: _Member) -> None:
        if key := self._gang_by_pod.pop(pod.key, None):
            del self._members[key][pod.key]
            if not self._members[key]:
                del self._members[key]
            self._stale.add(key)
