"""Kubernetes Events. They wait behind a burst of binds, but not for long."""

import asyncio
import socket
import time
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog

from scheduler.kube.client import MERGE_PATCH, Client
from scheduler.kube.clock import timestamp
from scheduler.kube.errors import RequestError
from scheduler.kube.limits import Urgency
from scheduler.objects.pods import Pod
from scheduler.service.metrics import Metrics
from scheduler.service.tasks import Tasks

_BUFFER = 100_000
_IN_FLIGHT = 56
_ROUND_SECONDS = 0.02
_PATIENCE_SECONDS = 20.0
_PAUSES = (1, 2, 4, 8, *[15] * 40)  # after each try
_SERIES_KEPT = 20_000
_SERIES_SECONDS = 360.0  # a series is brought up to date no more often than this
_NOTE_BYTES = 1024

log = structlog.get_logger()


@dataclass(slots=True)
class _Event:
    body: dict[str, Any]
    queued_at: float
    count: int = 1
    exists: bool = False


class Events:
    def __init__(self, client: Client, metrics: Metrics, in_burst: Callable[[], bool]) -> None:
        self._client, self._metrics, self._in_burst = client, metrics, in_burst
        self._host = socket.gethostname()
        self._buffer: deque[_Event] = deque()
        self._filled = asyncio.Event()
        self._series: OrderedDict[str, tuple[str, _Event]] = OrderedDict()  # by UID: the last note
        self._sending = Tasks()

    def scheduled(self, profile: str, pod: Pod, node: str) -> None:
        self.forget(pod.uid)
        note = f"Successfully assigned {pod.key} to {node}"
        self._enqueue(self._event(profile, pod, "Normal", "Scheduled", "Binding", note))

    def preempted(self, profile: str, victim: Pod, preemptor: Pod, node: str) -> None:
        note = f"Preempted by pod {preemptor.uid} on node {node}"
        event = self._event(profile, victim, "Normal", "Preempted", "Preempting", note)
        event.body["related"] = _reference(preemptor)
        self._enqueue(event)

    def failed(self, profile: str, pod: Pod, note: str) -> None:
        """Repeats of a message become a series on its first event."""
        last_note, event = self._series.get(pod.uid, ("", None))
        if event and note == last_note:
            self._series.move_to_end(pod.uid)
            event.count += 1
            event.body["series"] = {"count": event.count, "lastObservedTime": timestamp()}
            if event.count > 2 and time.monotonic() - event.queued_at < _SERIES_SECONDS:
                return
            event.queued_at = time.monotonic()
        else:
            event = self._event(profile, pod, "Warning", "FailedScheduling", "Scheduling", note)
            self._series[pod.uid] = note, event
            if len(self._series) > _SERIES_KEPT:
                self._series.popitem(last=False)
        self._enqueue(event)

    def forget(self, uid: str) -> None:
        """The pod is bound or gone, so its series has ended."""
        self._series.pop(uid, None)

    def discard(self) -> None:
        self._metrics.dropped_events().inc(len(self._buffer))
        self._buffer.clear()
        self._sending.cancel()

    async def flush(self) -> None:
        while not await self._sending.finish(0.05) or self._buffer:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def run(self) -> None:
        while True:
            await self._filled.wait()
            if self._is_due():
                for _ in range(min(len(self._buffer), _IN_FLIGHT - len(self._sending))):
                    self._sending.start(self._drain())
            await asyncio.sleep(_ROUND_SECONDS)
            if not self._buffer:
                self._filled.clear()

    def _is_due(self) -> bool:
        return bool(self._buffer) and (
            not self._in_burst() or time.monotonic() - self._buffer[0].queued_at > _PATIENCE_SECONDS
        )

    async def _drain(self) -> None:
        while self._is_due():
            await self._send(self._buffer.popleft())

    def _enqueue(self, event: _Event) -> None:
        if len(self._buffer) < _BUFFER:
            self._buffer.append(event)
            self._filled.set()
        else:
            self._metrics.dropped_events().inc()

    async def _send(self, event: _Event) -> None:
        body, urgency = event.body, Urgency.EVENT
        path = f"/apis/events.k8s.io/v1/namespaces/{body['regarding']['namespace']}/events"
        for pause in _PAUSES:
            try:
                if not event.exists:
                    await self._client.write("POST", path, body, urgency=urgency)
                    event.exists = True
                elif "series" in body:
                    await self._client.write(
                        "PATCH",
                        f"{path}/{body['metadata']['name']}",
                        {"series": body["series"]},
                        urgency=urgency,
                        content_type=MERGE_PATCH,
                    )
                return
            except RequestError as error:
                if error.status == 409 or (error.status == 404 and event.exists):
                    event.exists = not event.exists  # an earlier try landed, or it has expired
                elif error.is_passing:
                    await asyncio.sleep(pause)
                else:
                    log.warning(
                        "an event was refused", pod=body["regarding"]["name"], error=str(error)
                    )
                    break
        self._metrics.dropped_events().inc()

    def _event(
        self, profile: str, pod: Pod, kind: str, reason: str, action: str, note: str
    ) -> _Event:
        if len(encoded := note.encode()) > _NOTE_BYTES:
            note = encoded[: _NOTE_BYTES - 4].decode(errors="ignore") + " ..."
        body = {
            "metadata": {"name": f"{pod.name[:230].rstrip('.-')}.{time.time_ns():x}"},
            "eventTime": timestamp(),
            "reportingController": profile,
            "reportingInstance": f"{profile}-{self._host}"[:128],
            "type": kind,
            "reason": reason,
            "action": action,
            "note": note,
            "regarding": _reference(pod),
        }
        return _Event(body, time.monotonic())


def _reference(pod: Pod) -> dict[str, str]:
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": pod.namespace,
        "name": pod.name,
        "uid": pod.uid,
        "resourceVersion": pod.metadata.resource_version,
    }
