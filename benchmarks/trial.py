"""One backlog, stored once, and drained by each runner on a fresh API server."""

import hashlib
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, groupby
from math import inf
from pathlib import Path
from typing import NamedTuple

import msgspec
import psutil

from benchmarks import objects
from benchmarks.conditions import delaying_proxy, start_changes
from benchmarks.copies import store_running
from benchmarks.hard_rules import violations
from benchmarks.observer import Observer
from benchmarks.untuned import SCENARIOS
from benchmarks.workloads import EVICTING, Size, is_pending, prerequisites
from benchmarks.writer import Step
from scheduler.sandbox import Process, Sandbox, SandboxError, tools, wait_for
from scheduler.sandbox.api import Api, ignoring
from scheduler.testing.builders import Manifest

PEER = "kube-scheduler"

_SILENCE_SECONDS = 600  # without a bind or an event, after which a runner is given up
# No compaction falls into one runner's time, and the list of a full cluster may take long.
_RUNNING = ["--etcd-compaction-interval=0", "--request-timeout=10m"]


class Figures(NamedTuple):
    """Start-up ends with the first write: a bind, or with preemption the first step towards one."""

    pods_per_second: float  # from the first write to the last bind
    last_event_seconds: float  # from the first write
    cpu_ms_per_pod: float  # from the first write to the last event
    first_bind_seconds: float  # from the start of the process
    startup_cpu_seconds: float  # up to the first write
    peak_memory_mib: float


class Trial:
    """`folder` is for scratch files. `store` keeps each cluster under a digest of its objects."""

    def __init__(self, workload: str, size: Size, folder: Path, store: Path) -> None:
        self._scenario, self._size, self._folder = SCENARIOS[workload], size, folder
        self._evicts = workload in EVICTING
        self._staying: list[bytes] = []  # the placed pods, which the check then need not list
        digest = hashlib.sha256(bytes(tools.kubernetes()))
        steps: list[Step] = []
        for manifest in self._manifests():
            digest.update(msgspec.json.encode(manifest))
            if is_pending(manifest):
                metadata, i = manifest["metadata"], len(steps)
                node = objects.node_name(i % size.nodes)
                victim = f"victim-{i}" if self._evicts else None
                steps.append(Step(metadata["namespace"], metadata["name"], node, victim))
            elif manifest["kind"] == "Pod" and not self._evicts:
                self._staying.append(msgspec.json.encode(_slim(manifest)))
        self.pods = {step.pod for step in steps}
        self._plan = folder / "plan.json"
        self._plan.write_bytes(msgspec.json.encode(steps))
        self._snapshot = store / digest.hexdigest()[:16]
        if not self._snapshot.exists():
            self._create()

    def run(self, runner: str) -> Figures:
        """Raises unless every pod was bound within the rules, and got its event."""
        observer = Observer(self._folder)
        flags = [*observer.api_server_flags, *_RUNNING]
        with (
            Sandbox(snapshot=self._snapshot, api_server_flags=flags) as sandbox,
            ExitStack() as exits,
        ):
            kubeconfig = sandbox.kubeconfig
            if self._scenario.round_trip:
                proxy = sandbox.run(delaying_proxy(sandbox.port, self._scenario.round_trip))
                exits.callback(proxy.get_loop().call_soon_threadsafe, proxy.close)
                port = proxy.sockets[0].getsockname()[1]
                kubeconfig = sandbox.kubeconfig_for(server=f"https://127.0.0.1:{port}")
            api = Api(sandbox.client)
            sandbox.run(api.discover())
            _settle(sandbox)
            started = time.time()
            process = RUNNERS[runner](sandbox, kubeconfig, self._plan)
            startup_cpu, memory = self._follow(process, observer, until_first_write=True)
            # Only now, so that none of these is taken for the runner's first write.
            changes = self._scenario.changes(self._size)
            changing = sandbox.run(start_changes(api, changes, self._scenario.rate))
            cpu, later_memory = self._follow(process, observer, until_first_write=False)
            process.kill()
            if changing.done() and (error := changing.exception()):
                raise SandboxError(f"the cluster could not be changed: {error!r}")
            changing.get_loop().call_soon_threadsafe(changing.cancel)
            if runner != "writer":
                self._check(sandbox)
        count = len(self.pods)
        return Figures(
            pods_per_second=count / (max(observer.bound.values()) - observer.first_write),
            last_event_seconds=max(observer.announced.values()) - observer.first_write,
            cpu_ms_per_pod=(cpu - startup_cpu) * 1000 / count,
            first_bind_seconds=min(observer.bound.values()) - started,
            startup_cpu_seconds=startup_cpu,
            peak_memory_mib=max(memory, later_memory) / 2**20,
        )

    def _manifests(self) -> Iterator[Manifest]:
        return chain(prerequisites(), self._scenario.cluster(self._size))

    def _create(self) -> None:
        with Sandbox(api_server_flags=["--watch-cache=false"]) as sandbox:
            for stage, manifests in groupby(self._manifests(), _stage):
                if stage == "running":
                    sandbox.run(store_running(sandbox, manifests))
                else:
                    sandbox.create_many(manifests)
            unfinished = self._snapshot.with_suffix(f".{sandbox.folder.name}")
            sandbox.save(unfinished)
        unfinished.rename(self._snapshot)

    def _follow(
        self, process: Process, observer: Observer, *, until_first_write: bool
    ) -> tuple[float, int]:
        """The runner's CPU time and peak memory: before its first write, or at its last."""
        usage, count = psutil.Process(process.pid), len(self.pods)
        progress, heard, cpu, memory = (0, 0), time.time(), 0.0, 0
        while min(progress) < count:
            # Only the end of start-up must be caught sharply: at the last event a runner is idle.
            time.sleep(0.01 if until_first_write else 0.1)
            process.check()
            observer.read()
            if until_first_write and observer.first_write < inf:
                break
            cpu, memory = sum(usage.cpu_times()[:2]), max(memory, usage.memory_info().rss)
            if (latest := (len(observer.bound), len(observer.announced))) != progress:
                progress, heard = latest, time.time()
            elif time.time() - heard > _SILENCE_SECONDS:
                bound, announced = progress
                raise SandboxError(f"of {count} pods, {bound} were bound and {announced} announced")
        return cpu, memory

    def _check(self, sandbox: Sandbox) -> None:
        def in_backlog(pod: Manifest) -> bool:
            return pod["metadata"]["name"] in self.pods

        def once_all_are_bound() -> list[Manifest] | None:
            # Without a kubelet the backlog stays Pending, and no other pod is.
            pods = _cached(sandbox, "pods", "" if self._evicts else "status.phase=Pending")
            bound = [pod for pod in pods if in_backlog(pod) and pod["spec"].get("nodeName")]
            return pods if len(bound) == len(self.pods) else None

        pods = wait_for(once_all_are_bound, "the API server to show every pod on its node")
        pods += map(msgspec.json.decode, self._staying)
        kinds = ("nodes", "persistentvolumes", "namespaces")
        nodes, volumes, namespaces = (_cached(sandbox, kind) for kind in kinds)
        if broken := violations(nodes, pods, volumes, in_backlog, namespaces):
            raise SandboxError(f"{len(broken)} hard rules are broken, such as: {broken[0]}")


def _stage(manifest: Manifest) -> str:
    """Within a stage, objects are created in no fixed order."""
    if manifest["kind"] in ("Namespace", "PriorityClass"):
        return "prerequisite"
    return "running" if manifest["kind"] == "Pod" and not is_pending(manifest) else "other"


def _settle(sandbox: Sandbox) -> None:
    """An API server says that it is ready before it has filled its caches."""
    api_server = psutil.Process(sandbox.api_server.pid)

    def settled() -> bool:
        with ignoring(429):  # its answer while the cache fills
            _cached(sandbox, "pods", "spec.nodeName=none")
            return api_server.cpu_percent(0.25) < 20
        return False

    wait_for(settled, "the API server to settle", 900)


def _cached(sandbox: Sandbox, plural: str, fields: str = "") -> list[Manifest]:
    """From the API server's cache. Any other list would read every object from etcd."""
    query = {"resourceVersion": "0", "fieldSelector": fields}
    reply = sandbox.run(sandbox.client.request("GET", f"/api/v1/{plural}", query=query))
    return msgspec.json.decode(reply)["items"] or []


def _slim(pod: Manifest) -> Manifest:
    """What the hard rules read of a pod that was there before. Whole, they take gigabytes."""
    metadata = {field: pod["metadata"][field] for field in ("name", "namespace", "labels")}
    containers = [
        {field: each[field] for field in ("resources", "ports")}
        for each in pod["spec"]["containers"]
    ]
    return {"metadata": metadata, "spec": pod["spec"] | {"containers": containers, "volumes": []}}


def _start_peer(sandbox: Sandbox, kubeconfig: Path, _: Path) -> Process:
    connection = {"kubeconfig": str(kubeconfig), "qps": 100_000, "burst": 100_000}
    config = {"profiles": [{"schedulerName": "berth"}], "clientConnection": connection}
    return sandbox.start_kube_scheduler(config)


def _start_berth(sandbox: Sandbox, kubeconfig: Path, _: Path) -> Process:
    return sandbox.start_berth("--leader-elect=false", kubeconfig=kubeconfig, wait=False)


def _start_writer(sandbox: Sandbox, kubeconfig: Path, plan: Path) -> Process:
    command: list[str | Path] = [sys.executable, "-m", "benchmarks.writer", plan]
    return sandbox.start("writer", command, {"KUBECONFIG": str(kubeconfig)})


RUNNERS: dict[str, Callable[[Sandbox, Path, Path], Process]] = {
    PEER: _start_peer,
    "berth": _start_berth,
    "writer": _start_writer,
}
