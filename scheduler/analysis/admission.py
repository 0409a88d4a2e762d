"""What the API server makes of a pod before any scheduler sees it."""

from collections.abc import Iterator

import msgspec

from scheduler.analysis.documents import Manifest
from scheduler.analysis.errors import Refused
from scheduler.analysis.kinds import Limit, LimitRange, PriorityClass, RuntimeClass
from scheduler.cluster.model import Cluster
from scheduler.objects.containers import (
    Container,
    Nanos,
    exact,
    largest,
    peak_request,
    with_default_requests,
)
from scheduler.objects.quantities import CPU, MEMORY, nanos

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_SYSTEM_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_LABEL_KEYS = {"matchLabelKeys": "In", "mismatchLabelKeys": "NotIn"}
_UNWELL = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def admit(pod: Manifest, cluster: Cluster) -> None:
    """Edits the pod in place. Raises Refused."""
    spec = pod["spec"]
    _default_containers(spec)
    _default_pod_level(spec)
    for limit in _limits(pod, cluster):
        if limit.type == "Container":
            _default_resources(spec, limit)
    _set_priority(spec, cluster)
    _apply_runtime_class(spec, cluster)
    _tolerate_unwell_nodes(spec)
    _merge_label_keys(pod)
    check_resources(pod, cluster)


def containers(spec: Manifest) -> list[Manifest]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def check_resources(pod: Manifest, cluster: Cluster) -> None:
    """Raises Refused if a request is over its limit, or a LimitRange forbids either."""
    spec = pod["spec"]
    for container in containers(spec):
        requests, limits = _amounts(container, "requests"), _amounts(container, "limits")
        for name, amount in requests.items():
            if amount > limits.get(name, amount):
                raise Refused(
                    f"container {container.get('name')} requests more {name} than its limit"
                )
    if "resources" in spec:
        _check_pod_level(spec)
    for limit in _limits(pod, cluster):
        if limit.type == "Container":
            for each in containers(spec):
                _check_range(limit, _amounts(each, "requests"), _amounts(each, "limits"))
        elif limit.type == "Pod":
            _check_range(limit, _pod_total(spec, "requests"), _pod_total(spec, "limits"))


def label_keys(spec: Manifest) -> list[str]:
    """The labels of its own that a pod's admission depends on."""
    terms = _pod_terms(spec.get("affinity", {}))
    return [key for term in terms for field in _LABEL_KEYS for key in term.get(field, ())]


def _merge_label_keys(pod: Manifest) -> None:
    """matchLabelKeys and mismatchLabelKeys become part of each affinity term's selector."""
    labels = pod["metadata"].get("labels", {})
    for term in _pod_terms(pod["spec"].get("affinity", {})):
        for field, operator in _LABEL_KEYS.items():
            for key in term.get(field, ()):
                if key in labels and "labelSelector" in term:
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    term["labelSelector"].setdefault("matchExpressions", []).append(expression)


def _pod_terms(affinity: Manifest) -> Iterator[Manifest]:
    for side in ("podAffinity", "podAntiAffinity"):
        rules = affinity.get(side, {})
        yield from rules.get(REQUIRED, ())
        yield from (each.get("podAffinityTerm", {}) for each in rules.get(PREFERRED, ()))


def _default_containers(spec: Manifest) -> None:
    for container in containers(spec):
        container.update(with_default_requests(container))
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)


def _limits(pod: Manifest, cluster: Cluster) -> Iterator[Limit]:
    for each in cluster.objects(LimitRange).values():
        if each.namespace == pod["metadata"]["namespace"]:
            yield from each.spec.limits or ()


def _default_resources(spec: Manifest, limit: Limit) -> None:
    # A LimitRange has defaults of its own, which one from a file has not been given yet.
    limits = limit.max | limit.default
    requests = limit.min | limits | limit.default_request
    for container in containers(spec):
        resources = container["resources"]
        resources["limits"] = limits | resources.get("limits", {})
        resources["requests"] = requests | resources["requests"]


def _default_pod_level(spec: Manifest) -> None:
    """A limit for the whole pod stands in for a request that no container makes."""
    if limits := spec.get("resources", {}).get("limits"):
        summed = _container_total(spec, "requests")
        defaults = limits | {name: f"{summed[name]}n" for name in (CPU, MEMORY) if name in summed}
        spec["resources"]["requests"] = defaults | spec["resources"].get("requests", {})


def _set_priority(spec: Manifest, cluster: Cluster) -> None:
    classes, name = cluster.objects(PriorityClass), spec.get("priorityClassName")
    defaults = [each for each in classes.values() if each.global_default]
    found = classes.get(name) if name else min(defaults, key=lambda c: c.value, default=None)
    if found and (name or "priority" not in spec):
        spec["priority"] = found.value
        spec.setdefault("preemptionPolicy", found.preemption_policy)
    elif name in _SYSTEM_CLASSES:
        spec["priority"] = _SYSTEM_CLASSES[name]
    elif name and "priority" not in spec:
        raise Refused(f"no PriorityClass with name {name} was found")


def _apply_runtime_class(spec: Manifest, cluster: Cluster) -> None:
    if not (name := spec.get("runtimeClassName")):
        return
    found = cluster.objects(RuntimeClass).get(name)
    if found is None:
        raise Refused(f'RuntimeClass "{name}" not found')
    selector = spec.setdefault("nodeSelector", {})
    for key, value in found.scheduling.node_selector.items():
        if selector.setdefault(key, value) != value:
            raise Refused(f'its nodeSelector and RuntimeClass "{name}" disagree on {key}')
    spec["overhead"] = dict(found.overhead.pod_fixed)
    spec.setdefault("tolerations", []).extend(msgspec.to_builtins(found.scheduling.tolerations))


def _tolerate_unwell_nodes(spec: Manifest) -> None:
    tolerations = spec.setdefault("tolerations", [])
    covered = {t.get("key", "") for t in tolerations if t.get("effect", "") in ("", "NoExecute")}
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _UNWELL
        if covered.isdisjoint(("", key))
    ]


def _amounts(holder: Manifest, which: str) -> Nanos:
    return exact(holder.get("resources", {}).get(which, {}))


def _container_total(spec: Manifest, which: str) -> Nanos:
    amounts = {each.get("name", ""): _amounts(each, which) for each in containers(spec)}
    main, init = (
        msgspec.convert(spec.get(field, []), list[Container])
        for field in ("containers", "initContainers")
    )
    return peak_request(main, init, lambda container, _: amounts[container.name])


def _pod_total(spec: Manifest, which: str) -> Nanos:
    return _container_total(spec, which) | _amounts(spec, which)


def _check_pod_level(spec: Manifest) -> None:
    needed = {
        "requests": _container_total(spec, "requests"),
        "limits": largest(_amounts(each, "limits") for each in containers(spec)),
    }
    for which, amounts in needed.items():
        for name, amount in _amounts(spec, which).items():
            if amount < amounts.get(name, 0):
                raise Refused(f"the pod's own {name} {which} are below its containers'")


def _check_range(limit: Limit, requests: Nanos, limits: Nanos) -> None:
    for name, least in limit.min.items():
        if requests.get(name, -1) < nanos(least):
            raise Refused(f"minimum {name} usage per {limit.type} is {least} (LimitRange)")
    for name, most in limit.max.items():
        if name not in limits or max(limits[name], requests.get(name, 0)) > nanos(most):
            raise Refused(f"maximum {name} usage per {limit.type} is {most} (LimitRange)")
    for name, ratio in limit.max_limit_request_ratio.items():
        request, bound = requests.get(name), limits.get(name)
        if not (request and bound) or bound * nanos(1) > request * nanos(ratio):
            rule = f"{name} max limit to request ratio per {limit.type} is {ratio}"
            raise Refused(f"{rule} (LimitRange)")
