"""One simulated stretch of a cluster's life: pods are created, evicted and created again."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from scheduler.analysis.causes import Diagnosis
from scheduler.analysis.claims import create_ephemeral_claims, provide_volumes
from scheduler.analysis.creation import Creator
from scheduler.analysis.documents import Manifest, typed
from scheduler.analysis.errors import Refused
from scheduler.analysis.results import Evicted, Pending, Placed, Simulation, Usage
from scheduler.analysis.workloads import identity_of, title
from scheduler.analysis.world import World
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.engine.plans import Plan, Refuse
from scheduler.objects.daemons import is_daemon
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import CPU, MEMORY, PODS, is_extended

# The queue rations its tests of waiting pods by the clock. So little time passes between replicas
# that a hopeless pod costs next to nothing, and enough between workloads for a waiting pod to wake.
_SECONDS_PER_POD, _SECONDS_PER_WORKLOAD = 0.00005, 0.005
_MOST_DIAGNOSED = 50


class _Followed(NamedTuple):
    workload: str
    origin: str | None = None  # the first node that it had to leave
    failure: Pending | None = None  # which stands, whatever becomes of the pod later


class Run:
    """It follows the pods that the question is about. Others only take up room."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.schedulers: dict[str, None] = {}
        self._followed: dict[str, _Followed] = {}
        self._evictions: list[tuple[Pod, str]] = []
        self._diagnosed: set[str] = set()
        self._before = _requested(world.cluster)

    @contextmanager
    def trial(self) -> Iterator[None]:
        kept = dict(self._followed), list(self._evictions), set(self._diagnosed)
        try:
            with self.world.trial():
                yield
        finally:
            self._followed, self._evictions, self._diagnosed = kept

    def follow(self, pod: Pod, workload: str = "") -> None:
        self.schedulers[pod.spec.scheduler_name] = None
        self._followed.setdefault(pod.key, _Followed(workload or title(identity_of(pod))))

    def submit(self, creator: Creator, manifest: Manifest) -> Pod | None:
        """Create one pod, and give the scheduler its turn."""
        workload = creator.workload
        try:
            pod = creator.create(manifest)
        except Refused as refusal:
            key = f"{workload.metadata.namespace}/{manifest['metadata']['name']}"
            failure = Pending(key, f"the API server would refuse it: {refusal}", workload.title)
            self._followed[key] = _Followed(workload.title, failure=failure)
            return None
        self.follow(pod, workload.title)
        self.world.put(pod)
        self._see_to(self.world.run(_SECONDS_PER_POD))
        return pod

    def pause(self) -> None:
        self._see_to(self.world.run(_SECONDS_PER_WORKLOAD))

    def settle(self) -> None:
        self._see_to(self.world.settle())
        while provide_volumes(self.world):
            self._see_to(self.world.settle())

    def recreate(self, pod: Pod) -> Manifest:
        """A pod that has been deleted comes back, under its own name."""
        world = self.world
        manifest = world.manifest(pod)
        manifest["metadata"]["uid"] = world.new_uid()
        # One that was failing is taken to go on failing.
        unready = pod.condition("Ready").status == "False"
        manifest["status"] = {"conditions": [{"type": "Ready", "status": "False"}] * unready}
        create_ephemeral_claims(world, manifest)
        self.follow(pod)
        followed = self._followed[pod.key]
        self._followed[pod.key] = followed._replace(origin=followed.origin or pod.node_name)
        world.put(typed(Pod, manifest))
        return manifest

    def waiting(self, keys: Iterable[str] | None = None) -> list[Pod]:
        """Those of the followed pods that have no node."""
        pods = map(self.world.state.seen.get, self._followed if keys is None else keys)
        return [pod for pod in pods if pod and not pod.node_name]

    def strand(self, pod: Pod) -> None:
        """Count a waiting pod as failed, even if it finds a node later."""
        followed = self._followed[pod.key]
        if not followed.failure:
            self._followed[pod.key] = followed._replace(failure=self._pending(pod))

    def outcome(self) -> Simulation:
        world, placed, pending = self.world, [], []
        for key, (workload, origin, failure) in self._followed.items():
            pod = world.state.seen.get(key)
            if failure:
                pending.append(failure)
            elif pod and pod.node_name:
                placed.append(Placed(key, pod.node_name, workload, origin))
            elif pod:
                pending.append(self._pending(pod))
        evicted = [
            Evicted(
                pod.key, pod.node_name, by, world.state.seen.get(pod.key, Pod()).node_name or None
            )
            for pod, by in self._evictions
        ]
        cluster = world.cluster
        used = [
            name for name in cluster.nodes.rows if not all(map(is_daemon, cluster.pods.on(name)))
        ]
        in_use = Nodes(cluster).where(cluster.nodes.mask(used))
        return Simulation(
            not pending,
            placed,
            pending,
            evicted,
            nodes=len(cluster.nodes),
            nodes_used=len(in_use),
            utilisation=[
                Usage(
                    name,
                    allocatable=int(cluster.nodes.allocatable(name).sum()),
                    allocatable_in_use=int(in_use.allocatable(name).sum()),
                    in_use=int(in_use.requested(name).sum()),
                    before=self._before.get(name, 0),
                    after=after,
                )
                for name, after in _requested(cluster).items()
            ],
            policies={name: world.policy.serving(name).source for name in self.schedulers},
        )

    def _see_to(self, plans: Iterable[Plan]) -> None:
        for plan in plans:
            for victim in plan.victims if isinstance(plan, Refuse) else ():
                self._evictions.append((victim, plan.pod.key))
                if victim.controller and not victim.terminating:
                    self.recreate(victim)
                elif followed := self._followed.get(victim.key):
                    why = f"preempted by {plan.pod.key}, and no controller creates it again"
                    failure = Pending(victim.key, why, followed.workload, followed.origin)
                    self._followed[victim.key] = followed._replace(failure=failure)

    def _pending(self, pod: Pod) -> Pending:
        workload, origin, _ = self._followed[pod.key]
        found = Pending(pod.key, self.world.why_pending(pod), workload, origin)
        if workload not in self._diagnosed and len(self._diagnosed) < _MOST_DIAGNOSED:
            self._diagnosed.add(workload)
            profile = self.world.profile(pod.spec.scheduler_name)
            diagnosis = Diagnosis(profile, self.world.cluster, pod)
            found.causes = [] if diagnosis.feasible.any() else diagnosis.summary()
        return found


def _requested(cluster: Cluster) -> dict[str, int]:
    offered = {name for node in cluster.nodes.objects for name, n in node.allocatable.items() if n}
    names = [CPU, MEMORY, PODS, *sorted(filter(is_extended, offered))]
    return {name: int(np.sum(Nodes(cluster).requested(name))) for name in names}
