"""Checks a finished placement against the hard rules, in plain code that shares none with Berth.

It sees only the final state. Required affinity and spread are therefore judged rightly only if no
pod that they count was deleted, and the pods that one spread constraint counts all carry it.
matchLabelKeys and minDomains are not read.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from typing import Any

from kubernetes.utils import parse_quantity

Json = dict[str, Any]

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_quantity: Callable[[str], Decimal] = cache(parse_quantity)


def violations(
    nodes: Sequence[Json],
    pods: Sequence[Json],
    volumes: Sequence[Json] = (),
    judge: Callable[[Json], bool] = lambda _: True,
    namespaces: Sequence[Json] = (),
) -> list[str]:
    """One line for each broken rule. `judge` picks the pods that the scheduler placed."""
    placement = _Placement(nodes, pods, judge, namespaces)
    return [
        *placement.overfull_nodes(),
        *placement.wrong_nodes(volumes),
        *placement.broken_anti_affinity(),
        *placement.broken_affinity(),
        *placement.broken_spread(),
    ]


class _Placement:
    def __init__(
        self,
        nodes: Sequence[Json],
        pods: Sequence[Json],
        judge: Callable[[Json], bool],
        namespaces: Sequence[Json],
    ) -> None:
        self.namespaces = namespaces
        self.nodes = {node["metadata"]["name"]: node for node in nodes}
        self.pods = [
            pod
            for pod in pods
            if pod["spec"].get("nodeName") in self.nodes
            and _at(pod, "status", "phase") not in ("Succeeded", "Failed")
        ]
        self.judged = {_key(pod): pod for pod in self.pods if judge(pod)}
        self.by_label: dict[tuple[str, str], list[Json]] = defaultdict(list)
        for pod in self.pods:
            for label in _labels(pod).items():
                self.by_label[label].append(pod)

    def overfull_nodes(self) -> Iterator[str]:
        for name, pods in _grouped(self.pods, lambda pod: pod["spec"]["nodeName"]).items():
            if not any(_key(pod) in self.judged for pod in pods):
                continue
            allocatable = self.nodes[name]["status"]["allocatable"]
            for resource, used in sum(map(_requests, pods), Counter[str]()).items():
                if used > _quantity(allocatable.get(resource, "0")) * 1000:
                    yield f"node {name} has too little {resource} for its pods"
            ports = [
                (port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP", "0.0.0.0"))
                for pod in pods
                for container in pod["spec"]["containers"]
                for port in container.get("ports", ())
                if port.get("hostPort")
            ]
            if len(ports) > len(set(ports)):
                yield f"node {name} has two pods on one host port"

    def wrong_nodes(self, volumes: Sequence[Json]) -> Iterator[str]:
        by_claim = {
            (claim["namespace"], claim["name"]): volume
            for volume in volumes
            if (claim := volume["spec"].get("claimRef"))
        }
        for key, pod in self.judged.items():
            node = self.nodes[pod["spec"]["nodeName"]]
            if not _selects_node(pod, node):
                yield f"pod {key} is on a node that it does not select"
            for taint in _at(node, "spec", "taints") or ():
                tolerated = any(_tolerates(t, taint) for t in pod["spec"].get("tolerations", ()))
                if taint["effect"] != "PreferNoSchedule" and not tolerated:
                    yield f"pod {key} does not tolerate the taint {taint['key']}"
            for source in pod["spec"].get("volumes", ()):
                claim = (_namespace(pod), _at(source, "persistentVolumeClaim", "claimName"))
                reach = _at(by_claim.get(claim, {}), "spec", "nodeAffinity", "required")
                if not _matches_node(reach, node):
                    yield f"pod {key} cannot reach the volume of its claim {claim[1]}"

    def broken_anti_affinity(self) -> Iterator[str]:
        rule = ("affinity", "podAntiAffinity", _REQUIRED)
        for term, owners, selected in self._terms(self.pods, *rule):
            by_domain = self._by_domain(selected, term)
            for domain, pods in self._by_domain(owners, term).items():
                for key in map(_key, pods):
                    others = {_key(other) for other in by_domain.get(domain, ())} - {key}
                    if others and not self.judged.keys().isdisjoint({key, *others}):
                        yield f"pod {key} must keep away from {min(others)} in {domain}"

    def broken_affinity(self) -> Iterator[str]:
        rule = ("affinity", "podAffinity", _REQUIRED)
        for term, owners, selected in self._terms(self.judged.values(), *rule):
            keys = set(map(_key, owners))
            anchored = self._by_domain((pod for pod in selected if _key(pod) not in keys), term)
            adrift = [pod for pod in owners if self._domain(pod, term) not in anchored]
            domains = {self._domain(pod, term) for pod in adrift}
            # Pods that select themselves may start in one place, if there is none to join.
            if not (selected and not anchored and len(domains) == 1 and None not in domains):
                yield from (f"pod {_key(pod)} is not beside the pods it needs" for pod in adrift)

    def broken_spread(self) -> Iterator[str]:
        constraints = self._terms(self.judged.values(), "topologySpreadConstraints")
        for term, owners, selected in constraints:
            if term["whenUnsatisfiable"] != "DoNotSchedule":
                continue
            eligible = {
                name: _labels(node)[term["topologyKey"]]
                for name, node in self.nodes.items()
                if term["topologyKey"] in _labels(node) and _selects_node(owners[0], node)
            }
            counts = Counter(eligible.get(pod["spec"]["nodeName"]) for pod in selected)
            fewest = min((counts[domain] for domain in eligible.values()), default=0)
            for domain, pod in {eligible.get(p["spec"]["nodeName"]): p for p in owners}.items():
                if domain is None or counts[domain] - fewest > term["maxSkew"]:
                    yield f"pod {_key(pod)} is in {domain}, beyond its maxSkew"

    def _terms(
        self, pods: Iterable[Json], *path: str
    ) -> Iterator[tuple[Json, list[Json], list[Json]]]:
        """Each distinct term at that path of a spec, the pods that have it and those it selects."""
        owners: dict[str, list[Json]] = defaultdict(list)
        for pod in pods:
            for term in _at(pod["spec"], *path) or ():
                own = {} if "namespaceSelector" in term else {"namespaces": [_namespace(pod)]}
                owners[json.dumps(own | term, sort_keys=True)].append(pod)
        for text, group in owners.items():
            term = json.loads(text)
            selector, namespaces = term.get("labelSelector"), set(term.get("namespaces", ()))
            if (scope := term.get("namespaceSelector")) is not None:
                chosen = (each for each in self.namespaces if _matches(scope, _labels(each)))
                namespaces.update(each["metadata"]["name"] for each in chosen)
            narrowed = (
                self.by_label[each] for each in (_at(selector, "matchLabels") or {}).items()
            )
            selected = [
                pod
                for pod in min(narrowed, key=len, default=self.pods)
                if _namespace(pod) in namespaces and _matches(selector, _labels(pod))
            ]
            yield term, group, selected

    def _domain(self, pod: Json, term: Json) -> str | None:
        return _labels(self.nodes[pod["spec"]["nodeName"]]).get(term["topologyKey"])

    def _by_domain(self, pods: Iterable[Json], term: Json) -> dict[str | None, list[Json]]:
        groups = _grouped(pods, lambda pod: self._domain(pod, term))
        groups.pop(None, None)
        return groups


def _requests(pod: Json) -> Counter[str]:
    """In thousandths of each resource's unit."""

    def amounts(quantities: Json | None) -> Counter[str]:
        return Counter({name: int(_quantity(n) * 1000) for name, n in (quantities or {}).items()})

    spec = pod["spec"]
    running, starting = Counter[str](), Counter[str]()
    for container in spec.get("initContainers", ()):
        asked = amounts(_at(container, "resources", "requests"))
        starting |= running + asked
        if container.get("restartPolicy") == "Always":
            running += asked
    for container in spec["containers"]:
        running += amounts(_at(container, "resources", "requests"))
    whole_pod = amounts(_at(spec, "resources", "requests"))
    return (running | starting | whole_pod) + amounts(spec.get("overhead")) + amounts({"pods": "1"})


def _selects_node(pod: Json, node: Json) -> bool:
    required = _at(pod, "spec", "affinity", "nodeAffinity", _REQUIRED)
    selector = {"matchLabels": pod["spec"].get("nodeSelector", {})}
    return _matches(selector, _labels(node)) and _matches_node(required, node)


def _matches_node(selector: Json | None, node: Json) -> bool:
    fields = {"metadata.name": node["metadata"]["name"]}
    return selector is None or any(
        _matches(term, _labels(node))
        and all(_holds(e, fields) for e in term.get("matchFields", ()))
        for term in selector["nodeSelectorTerms"]
    )


def _matches(selector: Json | None, labels: Json) -> bool:
    return (
        selector is not None
        and selector.get("matchLabels", {}).items() <= labels.items()
        and all(_holds(each, labels) for each in selector.get("matchExpressions", ()))
    )


def _holds(expression: Json, labels: Json) -> bool:
    value, values = labels.get(expression["key"]), expression.get("values", ())
    operator: str = expression["operator"]
    match operator:
        case "In" | "NotIn":
            return (value in values) == (operator == "In")
        case "Exists" | "DoesNotExist":
            return (value is not None) == (operator == "Exists")
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case _:
            return value is not None and int(value) < int(values[0])


def _tolerates(toleration: Json, taint: Json) -> bool:
    if any(toleration.get(field, taint[field]) != taint[field] for field in ("key", "effect")):
        return False
    return toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value")


def _grouped(pods: Iterable[Json], by: Callable[[Json], Any]) -> dict[Any, list[Json]]:
    groups: dict[Any, list[Json]] = {}
    for pod in pods:
        groups.setdefault(by(pod), []).append(pod)
    return groups


def _at(item: Any, *path: str) -> Any:
    for step in path:
        item = (item or {}).get(step)
    return item


def _labels(item: Json) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def _namespace(pod: Json) -> str:
    return str(pod["metadata"]["namespace"])


def _key(pod: Json) -> str:
    return f"{_namespace(pod)}/{pod['metadata']['name']}"
