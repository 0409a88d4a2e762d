"""The real kube-scheduler on a real API server, made to take one decision at a time."""

import asyncio
import json
import queue
import re
import time
from collections import defaultdict
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

import msgspec

from scheduler.sandbox import Sandbox
from scheduler.sandbox.api import Api, concurrently, ignoring
from scheduler.sandbox.wipe import remove
from tests.parity.generators import manifest
from tests.parity.storage import SELECTED_NODE

_SECONDS = 120
_CHANGING = ("Node", "Pod", "PersistentVolume", "PersistentVolumeClaim")
_API_SERVER_FLAGS = (
    "--watch-cache=false",  # so that a scheduler's first lists are never stale
    "--enable-priority-and-fairness=false",
    # Pods set their own priority and overhead, and the rest would only cost time.
    "--disable-admission-plugins=Priority,RuntimeClass,DefaultTolerationSeconds,PodSecurity,"
    "LimitRanger,ResourceQuota,DefaultStorageClass,NamespaceLifecycle",
    "--event-ttl=1m",
)
# These settle when things happen, not what is decided: a pod that fails is never tried again,
# and its victims are evicted before its status is written.
_ONE_TRY = {"podInitialBackoffSeconds": 3600, "podMaxBackoffSeconds": 3600}
_SCHEDULER_FLAGS = (
    "--feature-gates=SchedulerPopFromBackoffQ=false,SchedulerAsyncPreemption=false",
    "--vmodule=schedule_one=10,eventhandlers=4,default_preemption=5,binder=5,volume_binding=5",
)
_SCORE = re.compile(
    r'"Plugin scored node for pod" pod="(.*?)" plugin="(.*?)" node="(.*?)" score=(\d+)'
)
_TOTAL = re.compile(r'"Calculated node\'s final score for pod" pod=".*?" node="(.*?)" score=(\d+)')
_VICTIM = re.compile(r'"Pod is a potential preemption victim on node" pod="(.*?)" node="(.*?)"')
_MATCH = re.compile(r'"AssumePodVolumes: GetBindVolumeToClaim" .* PV="(.*?)" PVC="(.*?)"')
_AWAITS_VOLUMES = re.compile(r'"BindPodVolumes" pod="(.*?)" node="(.*?)"')


_api_of = lru_cache(1)(Api)  # each new one asks the server for its kinds


def api_server():
    return Sandbox(version="1.34", api_server_flags=_API_SERVER_FLAGS)


def key(item):
    metadata = item["metadata"]
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


@dataclass
class Answer:
    """What a scheduler decided."""

    node: str = ""
    # Weighted scores, by feasible node. A lone feasible node is not scored.
    totals: dict[str, int] = field(default_factory=dict)
    scores: dict[str, dict[str, int]] = field(default_factory=dict)  # by plugin first
    volumes: dict[str, str] = field(default_factory=dict)  # by claim; "" to provision one
    message: str = ""
    victims: dict[str, list[str]] = field(default_factory=dict)  # for every candidate node
    nominated: str = ""


@dataclass
class Step:
    """An object that was stored or deleted, or a pod that was decided."""

    verb: str  # put, remove or decide
    item: dict
    answer: Answer | None = None


class Upstream:
    """A cluster with its own kube-scheduler. `journal` holds all that happened there, in order."""

    def __init__(self, sandbox, config, objects):
        self.journal = []
        self.held = defaultdict(dict)  # what the API server holds, by kind and key
        self._sandbox, self._api = sandbox, _api_of(sandbox.client)
        self._config, self._objects = config, objects
        self._events = queue.SimpleQueue()
        self._ticks = count()

    def __enter__(self):
        # Touching these two shows how far the scheduler has read; see `settle`.
        self.marker_node = next(each for each in self._objects if each["kind"] == "Node")
        spec = {"nodeName": "no-node", "containers": [{"name": "main", "image": "none"}]}
        self.marker_pod = manifest("v1", "Pod", "marker", "default", spec=spec)
        stored = self._sandbox.run(self._install([*self._objects, self.marker_pod]))
        for item in stored:
            self._note("put", item)
        version = max(int(item["metadata"]["resourceVersion"]) for item in stored)
        self._watches = self._sandbox.run(self._start_watches(version))

        connection = {"clientConnection": {"qps": -1}, "parallelism": 1}
        self._scheduler = self._sandbox.start_kube_scheduler(
            self._config | _ONE_TRY | connection, *_SCHEDULER_FLAGS
        )
        self._log = self._scheduler.log_path.open("rb")
        self._unread = b""
        # Once it has listed the pods and nodes, it hears of each later change as an event.
        self._read_log_until('"Add event for scheduled pod" pod="default/marker"')
        self._follow_until(lambda: '"Add event for node"' in self._scheduler.log())
        return self

    def __exit__(self, *_):
        self._scheduler.kill()
        self._log.close()
        self._scheduler.log_path.unlink()
        self._sandbox.run(self._clear())

    # Changes

    def create(self, item):
        return self._sandbox.run(self._create(item))

    def patch(self, item, changes, subresource=""):
        return self._sandbox.run(self._patch(item, changes, subresource))

    def delete(self, item, grace=0):
        self._sandbox.run(self._delete(item, grace))

    def settle(self, nodes=False):
        """Waits until the scheduler and the journal know all changes to placed pods, and nodes.

        The scheduler handles each kind's events in order, and logs one before it handles it.
        So it is done with the rest once it logs a later change to a marker.
        """
        markers = [(self.marker_pod, '"Update event for scheduled pod" pod="default/marker"')]
        if nodes:
            name = key(self.marker_node)
            markers.append((self.marker_node, f'"Update event for node" node="{name}"'))
        for marker, line in markers:
            touched = self.touch(marker)
            self.catch_up(touched)
            self._read_log_until(line)

    def touch(self, item):
        return self.patch(item, {"metadata": {"annotations": {"tick": str(next(self._ticks))}}})

    def catch_up(self, item):
        """Waits until the journal has that version of the object."""
        held, version = self.held[item["kind"]], _version(item)
        self._follow_until(lambda: key(item) in held and _version(held[key(item)]) >= version)

    def forget(self, pod):
        """Deletes a pending pod. The scheduler hears of that before it hears of the next one."""
        self.delete(pod)
        self._follow_until(lambda: key(pod) not in self.held["Pod"])

    # Decisions

    def decide(self, pod):
        """Creates the pod, or lifts its gates if it exists, and records what becomes of it."""
        if key(pod) in self.held["Pod"]:
            pod = self.patch(pod, {"spec": {"schedulingGates": None}})
        else:
            pod = self.create(pod)
        answer = Answer()
        self.journal.append(Step("decide", pod, answer))
        self.catch_up(pod)
        name, log = key(pod), ""

        def is_decided():
            nonlocal log
            now = self.held["Pod"][name]
            answer.node, answer.message = now["spec"].get("nodeName", ""), _complaint(now)
            answer.nominated = now["status"].get("nominatedNodeName", "")
            log += self._read_log()
            return answer.node or answer.message or name in dict(_AWAITS_VOLUMES.findall(log))

        self._follow_until(is_decided)
        answer.totals = {node: int(total) for node, total in _TOTAL.findall(log)}
        for scored, plugin, node, score in _SCORE.findall(log):
            assert scored == name, f"kube-scheduler scored {scored} out of turn"
            answer.scores.setdefault(plugin, {})[node] = int(score)
        for victim, node in _VICTIM.findall(log):
            answer.victims.setdefault(node, []).append(victim)
        if node := dict(_AWAITS_VOLUMES.findall(log)).get(name):
            answer.node = node
            self._bind_with_volumes(pod, answer, log)
        if answer.victims:
            self.settle()
        return answer

    def _bind_with_volumes(self, pod, answer, log):
        """No controller will bind the claims, so the pod is bound once they are all asked for."""
        claims, volumes = self.held["PersistentVolumeClaim"], self.held["PersistentVolume"]
        matches = {claim: volume for volume, claim in _MATCH.findall(log)}
        for name in claim_keys(pod):
            if "volumeName" not in claims[name]["spec"]:
                answer.volumes[name] = matches.get(name, "")

        def is_asked_for(name, volume):
            metadata = claims[name]["metadata"]
            if volume:
                return volumes[volume]["spec"].get("claimRef", {}).get("uid") == metadata["uid"]
            return SELECTED_NODE in metadata.get("annotations", {})

        self._follow_until(lambda: all(is_asked_for(*each) for each in answer.volumes.items()))
        binding = {"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": answer.node}}
        self._sandbox.request("POST", self._sandbox.run(self._path(pod, "binding")), binding)
        self._follow_until(lambda: self.held["Pod"][key(pod)]["spec"].get("nodeName"))

    # Listening

    def _note(self, verb, item):
        self.journal.append(Step(verb, item))
        if verb == "put":
            self.held[item["kind"]][key(item)] = item
        else:
            del self.held[item["kind"]][key(item)]

    def _follow_until(self, condition):
        """Takes in events, one by one. The timeout lets a condition also look at the log."""
        started = time.monotonic()
        while not condition():
            waited = time.monotonic() - started
            try:
                event = self._events.get(timeout=min(0.002 + waited / 4, 1))
            except queue.Empty:
                self._scheduler.check()
                assert waited < _SECONDS, self._scheduler.log()[-3000:]
            else:
                assert event["type"] != "ERROR", event
                self._note("remove" if event["type"] == "DELETED" else "put", event["object"])

    def _read_log(self):
        lines, newline, self._unread = (self._unread + self._log.read()).rpartition(b"\n")
        return (lines + newline).decode()

    def _read_log_until(self, line):
        self._follow_until(lambda: line in self._read_log())

    async def _start_watches(self, version):
        async def watch(kind):
            path = (await self._api.resource(kind)).path(None)
            query = {"watch": "true", "resourceVersion": version}
            async with aclosing(self._api.client.stream(path, query, 3600)) as stream:
                async for lines in stream:
                    for line in lines.splitlines():
                        self._events.put(msgspec.json.decode(line))

        return [asyncio.create_task(watch(kind)) for kind in _CHANGING]

    # Requests

    async def _install(self, objects):
        """Claims come last, since they name the UIDs that the server gives to their pods."""
        claims = [each for each in objects if each["kind"] == "PersistentVolumeClaim"]
        stored = await concurrently(self._create, [o for o in objects if o not in claims])
        uids = {f"uid-{each['metadata']['name']}": each["metadata"]["uid"] for each in stored}
        for claim in claims:
            for owner in claim["metadata"].get("ownerReferences", ()):
                owner["uid"] = uids.get(owner["uid"], owner["uid"])
        return stored + await concurrently(self._create, claims)

    async def _create(self, item):
        if item["kind"] == "Namespace":  # these outlast a cluster
            with ignoring(404):
                renewed = item | {"metadata": item["metadata"] | {"uid": ""}}
                return await self._api.request("PUT", await self._path(item), renewed)
        try:
            stored = await self._api.create(item)
        except Exception as error:
            error.add_note(json.dumps(item))
            raise
        if "deletionTimestamp" in item["metadata"]:
            return await self._api.request("DELETE", await self._path(item))
        return stored

    async def _patch(self, item, changes, subresource=""):
        return await self._api.patch(await self._path(item, subresource), changes)

    async def _delete(self, item, grace=0):
        options = {"gracePeriodSeconds": grace, "propagationPolicy": "Background"}
        await self._api.request("DELETE", await self._path(item), options)

    async def _clear(self):
        async def clear(item):
            await remove(self._api, await self._api.resource(item["kind"]), item)

        for watch in self._watches:
            watch.cancel()
        held = [kind for name, kind in self.held.items() if name != "Namespace"]
        await concurrently(clear, [item for kind in held for item in kind.values()])

    async def _path(self, item, subresource=""):
        resource, metadata = await self._api.resource(item["kind"]), item["metadata"]
        return resource.path(metadata.get("namespace"), metadata["name"], subresource)


def _version(item):
    return int(item["metadata"]["resourceVersion"])


def _complaint(pod):
    for condition in pod["status"].get("conditions", ()):
        if condition.get("reason") in ("Unschedulable", "SchedulerError"):
            return condition["message"]
    return ""


def claim_keys(pod):
    namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            yield f"{namespace}/{name}-{volume['name']}"
        elif "persistentVolumeClaim" in volume:
            yield f"{namespace}/{volume['persistentVolumeClaim']['claimName']}"
