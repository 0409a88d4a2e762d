"""Stands in for every node's kubelet. It runs no container; it only reports as if it did."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from scheduler.kube.client import STRATEGIC_MERGE_PATCH, Client
from scheduler.kube.errors import RequestError
from scheduler.kube.informer import Informer
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.sandbox.api import concurrently, ignoring
from scheduler.testing.builders import Manifest

T = TypeVar("T", bound=ApiObject)

# A pod with this annotation succeeds after that many seconds. Others run until they are deleted.
RUN_SECONDS = "berth.scheduler/run-seconds"

_HEARTBEAT_SECONDS = 10
_RETRY_SECONDS = 0.5
_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


class Kubelet:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def run(self) -> None:
        await asyncio.gather(self._keep(Node, self._sync_node), self._keep(Pod, self._sync_pod))

    async def _keep(self, kind: type[T], sync: Callable[[T], Awaitable[float | None]]) -> None:
        """Syncs each object when it changes, and again after the seconds that `sync` returns."""
        due: dict[str, None] = {}
        timers: dict[str, asyncio.TimerHandle] = {}
        woken = asyncio.Event()

        def wake(key: str) -> None:
            due[key] = None
            woken.set()

        async def visit(key: str) -> None:
            if timer := timers.pop(key, None):
                timer.cancel()
            delay: float | None = _RETRY_SECONDS
            with suppress(RequestError):
                delay = await sync(informer.known[key]) if key in informer.known else None
            if delay is not None:
                timers[key] = asyncio.get_running_loop().call_later(delay, wake, key)

        informer = Informer(self._client, kind, lambda item: wake(item.key), lambda _: None)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(informer.run())
            while await woken.wait():
                woken.clear()
                keys = list(due)
                due.clear()
                await concurrently(visit, keys)

    async def _sync_node(self, node: Node) -> float:
        conditions = node.raw.get("status", {}).get("conditions", ())
        if not any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
            ready = _condition("Ready", True) | {"reason": "KubeletReady", "message": ""}
            await self._report(node, {"conditions": [ready]})
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": node.name},
            "spec": {"holderIdentity": node.name, "leaseDurationSeconds": 40, "renewTime": _now()},
        }
        await self._client.request(
            "PATCH",
            f"{_LEASES}/{node.name}",
            lease,
            query={"fieldManager": "kubelet", "force": "true"},
            content_type="application/apply-patch+yaml",
        )
        return _HEARTBEAT_SECONDS

    async def _sync_pod(self, pod: Pod) -> float | None:
        if not pod.node_name:
            return None
        if pod.terminating:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
            with ignoring(404, 409):
                await self._client.request("DELETE", pod.path, options)
        elif pod.status.phase == "Pending":
            await self._report(pod, _pod_status(pod, "Running") | {"startTime": _now()})
        elif pod.status.phase == "Running" and (left := _seconds_left(pod)) is not None:
            if left > 0:
                return left
            await self._report(pod, _pod_status(pod, "Succeeded"))
        return None

    async def _report(self, item: ApiObject, status: Manifest) -> None:
        # A conflict means that a newer version is on its way, and will be synced in its turn.
        patch = {"metadata": {"resourceVersion": item.metadata.resource_version}, "status": status}
        with ignoring(404, 409):
            await self._client.request(
                "PATCH", f"{item.path}/status", patch, content_type=STRATEGIC_MERGE_PATCH
            )


def _seconds_left(pod: Pod) -> float | None:
    if not (started := pod.status.start_time):
        return None
    try:
        return float(pod.annotations[RUN_SECONDS]) - (datetime.now(UTC) - started).total_seconds()
    except (KeyError, ValueError):
        return None


def _pod_status(pod: Pod, phase: str) -> Manifest:
    running = phase == "Running"
    state = (
        {"running": {"startedAt": _now()}}
        if running
        else {"terminated": {"exitCode": 0, "reason": "Completed", "finishedAt": _now()}}
    )
    return {
        "phase": phase,
        "conditions": [
            _condition("Initialized", True),
            _condition("ContainersReady", running),
            _condition("Ready", running),
        ],
        "containerStatuses": [
            {"name": each.name, "image": each.image, "ready": running, "state": state}
            for each in pod.spec.containers
        ],
    }


def _condition(kind: str, holds: bool) -> Manifest:
    return {"type": kind, "status": str(holds), "lastTransitionTime": _now()}


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
