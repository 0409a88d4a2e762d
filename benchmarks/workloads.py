"""The backlogs. Each yields its objects in the order of creation, and always the same ones."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from benchmarks import objects
from scheduler.objects.nodes import ZONE
from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import ZONES, apart_from, beside, spread
from scheduler.testing.builders import Manifest

APPLICATIONS = 300
EVICTING = ("preemption", "budgets")
_TEAMS = 10
_URGENT = 1000


class Size(NamedTuple):
    nodes: int
    pods: int
    placed: int

    @classmethod
    def of(cls, workload: str, nodes: int, pods: int | None, placed: int) -> "Size":
        """With the usual backlog, unless `pods` is given. Preemptions take far longer."""
        return cls(nodes, pods or (600 if workload in EVICTING else 3000), placed)


Workload = Callable[[Size], Iterator[Manifest]]


def prerequisites() -> Iterator[Manifest]:
    """What must exist before any pod is created."""
    yield from (manifests.namespace(f"team-{i}") for i in range(_TEAMS))
    kind = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    yield {**kind, "metadata": {"name": "urgent"}, "value": _URGENT}


def cluster(workload: str, size: Size) -> Iterator[Manifest]:
    """The nodes, the pods that already run, and the backlog."""
    yield from map(objects.node, range(size.nodes))
    if size.placed or workload in ("mixed", "unique"):
        yield from map(_replica_set, range(APPLICATIONS))
    yield from (placed_pod(i, size.nodes, workload == "unique") for i in range(size.placed))
    yield from WORKLOADS[workload](size)


def placed_pod(index: int, nodes: int, unique: bool = False) -> Manifest:
    replica, app = divmod(index, APPLICATIONS)
    place = (app * nodes // APPLICATIONS + replica) % nodes
    return objects.running(mixed_pod(f"placed-{index}", index, unique), place)


def is_pending(manifest: Manifest) -> bool:
    return manifest["kind"] == "Pod" and "nodeName" not in manifest["spec"]


def _alike(rule: Callable[[str], Manifest], *, split: bool = False) -> Workload:
    """Replicas of one application, or if `split` of several with one for every second node."""

    def backlog(size: Size) -> Iterator[Manifest]:
        for i in range(size.pods):
            app = f"web-{i // max(size.nodes // 2, 1)}" if split else "web"
            yield objects.pod(f"pod-{i}", app, **rule(app))

    return backlog


def _mixed(size: Size) -> Iterator[Manifest]:
    return (mixed_pod(f"pod-{i}", i, unique=False) for i in range(size.pods))


def _unique(size: Size) -> Iterator[Manifest]:
    return (mixed_pod(f"pod-{i}", size.placed + i, unique=True) for i in range(size.pods))


def _claims(size: Size) -> Iterator[Manifest]:
    yield from map(objects.csi_node, range(size.nodes))
    for i in range(size.pods):
        yield from objects.bound_claim(f"data-{i}", ZONES[i % len(ZONES)])
        yield objects.pod_with_claim(f"pod-{i}", f"data-{i}")


def _preemption(size: Size) -> Iterator[Manifest]:
    """Two batch pods fill each node, and each urgent pod needs the room of one."""
    for i in range(2 * size.nodes):
        # Without a grace period, a victim goes at once and needs no kubelet.
        victim = objects.pod(f"victim-{i}", "batch", cpu="12", terminationGracePeriodSeconds=0)
        yield objects.running(victim, i % size.nodes)
    for i in range(min(size.pods, 2 * size.nodes)):
        yield objects.pod(
            f"pod-{i}", "urgent", cpu="12", priorityClassName="urgent", priority=_URGENT
        )


def mixed_pod(name: str, index: int, unique: bool) -> Manifest:
    number = index % APPLICATIONS
    app, choose = f"app-{number}", random.Random(number)
    millicores, mebibytes = choose.randrange(50, 400, 50), choose.randrange(64, 1024, 64)
    rules: list[Manifest] = [
        {},
        {"nodeSelector": {"example.com/pool": f"pool-{number % 4}"}},
        spread(app),
        spread(app, when="ScheduleAnyway"),
        apart_from(app),
        apart_from(app, weight=100),
        beside(app, ZONE),
        beside(f"app-{(number + _TEAMS) % APPLICATIONS}", weight=50),
    ]
    rule = choose.choice(rules)
    kibibytes = mebibytes * 1024
    if unique:
        millicores, kibibytes = millicores + index % 47, kibibytes + index
        rack = {"key": objects.RACK, "operator": "In", "values": [f"rack-{index % 49}"]}
        preferred = [{"weight": 1 + index % 97, "preference": {"matchExpressions": [rack]}}]
        rule.setdefault("affinity", {})["nodeAffinity"] = {
            "preferredDuringSchedulingIgnoredDuringExecution": preferred
        }
    team = f"team-{number % _TEAMS}"
    pod = objects.pod(
        name, app, namespace=team, cpu=f"{millicores}m", memory=f"{kibibytes}Ki", **rule
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app}
    pod["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    if unique:
        pod["metadata"]["labels"]["instance"] = name
    return pod


def _replica_set(number: int) -> Manifest:
    """An owner, which brings the default spreading rules into play."""
    deployment = manifests.deployment(f"app-{number}", 0, namespace=f"team-{number % _TEAMS}")
    return deployment | {"kind": "ReplicaSet"}


WORKLOADS: dict[str, Workload] = {
    "plain": _alike(lambda _: {}),
    "spread": _alike(spread),
    "soft-spread": _alike(lambda app: spread(app, when="ScheduleAnyway")),
    "affinity": _alike(lambda app: beside(app, ZONE), split=True),
    "anti-affinity": _alike(apart_from, split=True),
    "preferred-affinity": _alike(lambda app: beside(app, weight=50)),
    "mixed": _mixed,
    "unique": _unique,
    "claims": _claims,
    "preemption": _preemption,
}
