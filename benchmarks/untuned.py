"""Inputs that are unlike the usual workloads, and all workloads by name."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from benchmarks import objects
from benchmarks.workloads import (
    APPLICATIONS,
    WORKLOADS,
    Size,
    Workload,
    cluster,
    is_pending,
    placed_pod,
)
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.objects.storage import NO_PROVISIONER
from scheduler.sandbox import manifests
from scheduler.sandbox.manifests import apart_from, beside
from scheduler.testing.builders import Manifest

_NAMESPACES = 1000
_GROUPS = 20  # of namespaces. It divides their number and that of the applications.
_mixed = partial(cluster, "mixed")


class Scenario(NamedTuple):
    cluster: Workload
    changes: Workload = lambda _: iter(())  # new nodes, or pods with a new status, during the run
    rate: int = 1  # changes a second
    round_trip: float = 0  # seconds between the runner and the API server
    engine_only: bool = False


def _namespaces(size: Size) -> Iterator[Manifest]:
    """Each application is in ten namespaces, which its term selects among 50, 950 or all."""
    for i in range(_NAMESPACES):
        yield manifests.namespace(f"tenant-{i}", {"group": f"group-{i % _GROUPS}"})
    yield from _mixed(size._replace(pods=0))
    for i in range(size.pods):
        number = i % APPLICATIONS
        app = f"app-{number}"
        rules = [
            apart_from(app),
            apart_from(app, weight=9),
            beside(app, ZONE),
            beside(app, weight=9),
        ]
        other = {"key": "group", "operator": "NotIn", "values": [f"group-{(i + 1) % _GROUPS}"]}
        scopes = [
            {"matchLabels": {"group": f"group-{i % _GROUPS}"}},
            {"matchExpressions": [other]},
            {},
        ]
        rule = rules[number % len(rules)]
        for term in _terms(rule):
            term["namespaceSelector"] = scopes[number % len(scopes)]
        yield objects.pod(f"pod-{i}", app, namespace=f"tenant-{i % _NAMESPACES}", **rule)


def _selectors(size: Size) -> Iterator[Manifest]:
    """Each selector is written differently, though it selects what it does in `mixed`."""
    for each in _mixed(size):
        if is_pending(each):
            metadata, spec = each["metadata"], each["spec"]
            if not any(_terms(spec)):
                spec |= apart_from(metadata["labels"]["app"], weight=10)
            own = {"key": "replaces", "operator": "NotIn", "values": [metadata["name"]]}
            for term in _terms(spec):
                term["labelSelector"]["matchExpressions"] = [own]
        yield each


def _exclusions(size: Size) -> Iterator[Manifest]:
    """Each pod shuns all others but its application's, so no label narrows the search for them."""
    yield from _mixed(_occupied(size)._replace(pods=0))
    for i in range(size.pods):
        name, app = f"pod-{i}", f"app-{i % APPLICATIONS}"
        rule = apart_from(app, weight=10)
        others = {"key": "app", "operator": "NotIn", "values": [app, name]}
        for term in _terms(rule):
            term |= {"labelSelector": {"matchExpressions": [others]}, "namespaceSelector": {}}
        yield objects.pod(name, app, **rule)


def _budgets(size: Size) -> Iterator[Manifest]:
    """Nodes also run pods of the `mixed` applications, and every application has a budget."""
    yield _budget("batch", "default", allowed=size.pods)
    for i in range(APPLICATIONS):
        metadata = placed_pod(i, size.nodes)["metadata"]
        yield _budget(metadata["labels"]["app"], metadata["namespace"], allowed=1)
    yield from cluster("preemption", size._replace(placed=max(size.placed, 4 * size.nodes)))


def _budget(app: str, namespace: str, allowed: int) -> Manifest:
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": namespace},
        "spec": {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": allowed},
        "status": {"disruptionsAllowed": allowed, "observedGeneration": 1},
    }


def _terms(value: Any) -> Iterator[Manifest]:
    """The pod affinity terms and spread constraints, wherever they are."""
    if isinstance(value, dict) and "topologyKey" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _terms(each)


def _large_nodes(size: Size) -> Iterator[Manifest]:
    for i, each in enumerate(_mixed(size)):
        if each["kind"] == "Node":
            labels = each["metadata"]["labels"]
            labels |= {f"example.com/feature-{n}": str(i % n) for n in range(len(labels), 100)}
            each["status"]["images"] = objects.images(i, 50)
        yield each


def _new_nodes(size: Size) -> Iterator[Manifest]:
    return map(objects.node, count(size.nodes))


def _occupied(size: Size) -> Size:
    return size._replace(placed=max(size.placed, size.nodes))


def _restarts(size: Size) -> Iterator[Manifest]:
    """In turn, each placed pod's container crashes or becomes ready again."""
    for restarts in count(1):
        ready = restarts % 2 == 0
        for i in range(_occupied(size).placed):
            pod = placed_pod(i, size.nodes)
            pod["status"]["containerStatuses"][0] |= {"restartCount": restarts, "ready": ready}
            pod["status"]["conditions"][-1]["status"] = str(ready)
            yield pod


def _waiting_claims(size: Size, *, local: bool) -> Iterator[Manifest]:
    """Claims that wait for their first consumer: for a new disk, or for one on a node."""
    yield {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": "disks"},
        "provisioner": NO_PROVISIONER if local else objects.DRIVER,
        "volumeBindingMode": "WaitForFirstConsumer",
    }
    yield from cluster("claims", size._replace(pods=0))
    for i in range(max(size.pods, size.nodes) if local else 0):
        volume, _ = objects.bound_claim(f"disk-{i}", objects.node_name(i % size.nodes), HOSTNAME)
        del volume["spec"]["claimRef"]
        volume["spec"]["storageClassName"] = "disks"
        yield volume | {"status": {"phase": "Available"}}
    for i in range(size.pods):
        _, claim = objects.bound_claim(f"data-{i}", "")
        del claim["metadata"]["annotations"], claim["spec"]["volumeName"], claim["status"]
        claim["spec"]["storageClassName"] = "disks"
        yield claim
        yield objects.pod_with_claim(f"pod-{i}", f"data-{i}")


UNTUNED = {
    "namespaces": Scenario(_namespaces),
    "selectors": Scenario(_selectors),
    "exclusions": Scenario(_exclusions),
    "budgets": Scenario(_budgets),
    "large-nodes": Scenario(_large_nodes),
    "joining-nodes": Scenario(_mixed, _new_nodes),
    "status-updates": Scenario(lambda size: _mixed(_occupied(size)), _restarts, rate=100),
    "distant": Scenario(_mixed, round_trip=0.02),
    # On a server, these would time the volume controller and a provisioner.
    "new-disks": Scenario(partial(_waiting_claims, local=False), engine_only=True),
    "local-disks": Scenario(partial(_waiting_claims, local=True), engine_only=True),
}
SCENARIOS = {name: Scenario(partial(cluster, name)) for name in WORKLOADS} | UNTUNED


def expand(names: Iterable[str], possible: Collection[str]) -> list[str]:
    """With the workloads that `all` and `untuned` stand for."""
    groups: dict[str, Iterable[str]] = {"all": WORKLOADS, "untuned": UNTUNED}
    return [each for name in names for each in groups.get(name, [name]) if each in possible]
