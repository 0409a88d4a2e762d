"""The changes that can lift a cause."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import msgspec

from scheduler.analysis import words
from scheduler.analysis.admission import REQUIRED, containers
from scheduler.analysis.causes import Cause, Diagnosis
from scheduler.analysis.cordons import CONDITION_TAINTS, with_cordon
from scheduler.analysis.documents import Manifest, typed
from scheduler.cluster.model import Cluster
from scheduler.objects import affinity
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node, Taint
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import CPU, PODS, amounts, is_scalar, nanos, whole
from scheduler.objects.selectors import NodeSelector, Requirement
from scheduler.plugins.inter_pod_affinity import REPELLED

_MOST_DELETED = 3


@dataclass(frozen=True)
class Change:
    """Edits go by value, not by position, so that any of them can be combined."""

    kind: str
    text: str
    cost: float  # about 1 for one ordinary edit
    edit: Callable[[Manifest], object] = lambda pod: None
    put: ApiObject | None = None
    delete: tuple[Pod, ...] = ()


def remedy(cause: Cause, row: int, diagnosis: Diagnosis, pod: Pod) -> Change | None:
    """What would lift the cause on one node, if there is anything sensible."""
    cluster = diagnosis.nodes.cluster
    node = cluster.nodes.objects[row]
    if cause.text == "cordoned" and node.spec.unschedulable:
        return Change("uncordon", f"uncordon {node.name}", 1.1, put=with_cordon(node, False))
    match cause.plugin, cause.rule:
        case "TaintToleration", Taint() as taint if not taint.key.startswith(CONDITION_TAINTS):
            return _tolerate(taint)
        case "NodeAffinity", str(key):
            text = f"drop {key}={pod.spec.node_selector[key]} from nodeSelector"
            return Change("nodeSelector", text, 1.3, lambda p: p["spec"]["nodeSelector"].pop(key))
        case "NodeAffinity", Requirement() | NodeSelector() as rule:
            return _drop_node_affinity(rule)
        case "NodeResourcesFit", str(resource) if resource != PODS:
            return _lower(pod, resource, int(diagnosis.nodes.free(resource)[row]))
        case "NodePorts", port:
            text = f"drop hostPort {port.port}"
            return Change("hostPort", text, 1.6, lambda p: _drop_port(p["spec"], port.port))
        case "InterPodAffinity", affinity.Term() as term if cause.reason == REPELLED:
            return _delete_holders(term, node, cluster)
        case "InterPodAffinity", affinity.Term() as term:
            return _drop_pod_term(term, pod.namespace)
        case "PodTopologySpread", rule if rule in pod.spec.topology_spread_constraints:
            text = f"make the spread over {words.topology(rule.topology_key)}s ScheduleAnyway"
            return Change("spread", text, 1.25, lambda p: _soften(p["spec"], rule.topology_key))
    return None


def ungate(pod: Pod) -> Change:
    names = words.listed([gate.get("name", "") for gate in pod.spec.scheduling_gates])
    return Change("gate", f"remove the gate {names}", 0, lambda p: p["spec"].pop("schedulingGates"))


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Manifest]:
    """As `kubectl patch --type=json` takes it."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            at = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in new:
                yield {"op": "remove", "path": at}
            elif key not in old:
                yield {"op": "add", "path": at, "value": new[key]}
            else:
                yield from json_patch(old[key], new[key], at)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from json_patch(before, after, f"{path}/{index}")
    elif old != new:
        yield {"op": "replace", "path": path, "value": new}


def _tolerate(taint: Taint) -> Change:
    match = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
    toleration = {"key": taint.key, **match, "effect": taint.effect}

    def edit(pod: Manifest) -> None:
        pod["spec"].setdefault("tolerations", []).append(toleration)

    return Change("toleration", f"tolerate {words.taint(taint)}", 1.2, edit)


def _drop_node_affinity(rule: Requirement | NodeSelector) -> Change:
    def edit(pod: Manifest) -> None:
        rules = pod["spec"]["affinity"]["nodeAffinity"]
        if isinstance(rule, Requirement) and REQUIRED in rules:
            (term,) = rules[REQUIRED]["nodeSelectorTerms"]
            _remove(term, "matchExpressions", lambda e: msgspec.convert(e, Requirement) == rule)
            if any(term.values()):
                return
        rules.pop(REQUIRED, None)

    if isinstance(rule, Requirement):
        return Change(
            "nodeAffinity", f"drop {words.requirement(rule)} from node affinity", 1.3, edit
        )
    return Change("nodeAffinity", "drop the required node affinity", 1.5, edit)


def _drop_pod_term(term: affinity.Term, namespace: str) -> Change:
    attracts = term.pull is affinity.Pull.REQUIRES
    side = "podAffinity" if attracts else "podAntiAffinity"

    def is_term(given: Manifest) -> bool:
        alone = msgspec.convert({side: {REQUIRED: [given]}}, affinity.Affinity)
        (compiled,) = affinity.pod_terms(alone, namespace)
        return msgspec.structs.replace(compiled, weight=term.weight) == term

    what = f"{'' if attracts else 'anti-'}affinity to {words.selector(term.selector)}"
    text = f"drop the required {what} by {words.topology(term.topology_key)}"
    return Change(
        side, text, 1.4, lambda p: _remove(p["spec"]["affinity"][side], REQUIRED, is_term)
    )


def _delete_holders(term: affinity.Term, node: Node, cluster: Cluster) -> Change | None:
    key = term.topology_key
    holders = [
        pod
        for pod in cluster.pods.find(term)
        if (host := cluster.nodes.get(pod.node_name)) and host.labels.get(key) == node.labels[key]
    ]
    if not 0 < len(holders) <= _MOST_DELETED:
        return None
    text = f"delete {words.listed([pod.key for pod in holders])}"
    return Change("delete", text, 1 + len(holders), delete=tuple(holders))


def _lower(pod: Pod, resource: str, free: int) -> Change | None:
    """Every container gives up the same share."""
    overhead = amounts(pod.spec.overhead).get(resource, 0)
    request = pod.requests[resource]
    if free <= overhead:
        return None
    share, step = Fraction(free - overhead, request - overhead), 1
    if resource.startswith("hugepages-"):
        step = whole(resource, nanos(resource.removeprefix("hugepages-")))
    elif words.is_bytes(resource):
        step = 2**20
    if free - overhead < step:
        return None

    def edit(manifest: Manifest) -> None:
        for holder in (manifest["spec"], *containers(manifest["spec"])):
            resources = holder.get("resources", {})
            if (old := resources.get("requests", {}).get(resource)) is None:
                continue
            unit = nanos("1m" if resource == CPU else 1)
            new = _quantity(resource, share * nanos(old) // unit // step * step)
            resources["requests"][resource] = new
            if is_scalar(resource) and resource in resources.get("limits", {}):
                resources["limits"][resource] = new  # such resources cannot be overcommitted

    lowered = {"spec": msgspec.json.decode(pod.json)["spec"]}
    edit(lowered)
    total = words.amount(resource, typed(Pod, lowered).requests[resource])
    before = words.amount(resource, request)
    text = f"lower the {words.resource_name(resource)} request from {before} to {total}"
    return Change("request", text, float(2 - share) - 0.1, edit)


def _quantity(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m"
    return f"{amount >> 20}Mi" if amount and not amount % 2**20 else str(amount)


def _drop_port(spec: Manifest, number: int) -> None:
    # On the host's network every port is a host port, so the edit is left to fail its check.
    for container in () if spec.get("hostNetwork") else containers(spec):
        for port in container.get("ports", ()):
            if port.get("hostPort") == number:
                del port["hostPort"]


def _soften(spec: Manifest, key: str) -> None:
    """Of constraints with one key, a pod can have only one that is ScheduleAnyway."""
    constraints = spec["topologySpreadConstraints"]
    same = [each for each in constraints if each["topologyKey"] == key]
    for each in same:
        if each["whenUnsatisfiable"] == "DoNotSchedule" and len(same) > 1:
            constraints.remove(each)
        elif len(same) == 1:
            each["whenUnsatisfiable"] = "ScheduleAnyway"
            each.pop("minDomains", None)


def _remove(holder: Manifest, field: str, unwanted: Callable[[Manifest], bool]) -> None:
    holder[field] = [each for each in holder.get(field, ()) if not unwanted(each)]
