"""The filters' refusals, with the numbers and names behind each."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

import numpy as np

from scheduler.analysis import storage_causes, words
from scheduler.analysis.cordons import CORDON_TAINT
from scheduler.analysis.results import Why
from scheduler.cluster import node_rules
from scheduler.cluster.columns import Mask
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.filtering import Search
from scheduler.framework.profile import Profile
from scheduler.objects.affinity import Piece, Term
from scheduler.objects.nodes import Taint
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import PODS
from scheduler.objects.selectors import Requirement, Selector
from scheduler.plugins import inter_pod_affinity, node_affinity, pod_topology_spread


@dataclass
class Cause:
    """One rule, and all the nodes that fail it."""

    plugin: str
    reason: str  # in kube-scheduler's words
    rule: Any  # what is at fault: a resource, a taint, a term and so on
    nodes: Mask
    text: str = ""
    on_node: Callable[[int], str] | None = None  # where there is more to say about one row

    def detail(self, row: int) -> str:
        return self.on_node(row) if self.on_node else self.text


class Diagnosis:
    """Every rule that keeps a pod off any node, the most common first."""

    def __init__(self, profile: Profile, cluster: Cluster, pod: Pod) -> None:
        self._profile, self._cluster, self._pod = profile, cluster, pod
        self._table = cluster.nodes
        self.nodes = Nodes(cluster)  # with the room that is kept for nominated pods taken
        self.feasible = np.ones(len(cluster.nodes), bool)
        causes: dict[str, Cause] = {}
        for refusal in list(self._refusals()):
            self.feasible &= ~refusal.nodes
            for cause in _DESCRIBERS.get(refusal.plugin, Diagnosis._other)(self, refusal):
                if cause.nodes.any():
                    causes.setdefault(cause.text, cause).nodes |= cause.nodes
        self.causes = sorted(causes.values(), key=lambda each: -np.count_nonzero(each.nodes))

    def summary(self) -> list[Why]:
        failed = np.sum([each.nodes for each in self.causes], axis=0)
        return [
            Why(
                each.plugin,
                each.reason,
                each.text,
                count=int(np.count_nonzero(each.nodes)),
                alone=int(np.count_nonzero(each.nodes & (failed == 1))),
                examples=[self._table.objects[row].name for row in each.nodes.nonzero()[0][:3]],
            )
            for each in self.causes
        ]

    def _refusals(self) -> Iterator[Cause]:
        profile = self._profile
        # A PreFilter's rejection ends a cycle. Here it is set aside, to hear the others too.
        while (search := Search(profile, self._cluster, self._pod, Random(0))).rejection:
            everywhere = np.ones(len(self.nodes), bool)
            yield Cause(min(search.objectors), search.rejection.message, None, everywhere)
            others = [each for each in profile.pre_filter if each.name not in search.objectors]
            profile = replace(profile, pre_filter=others)
        merged: list[Cause] = []  # the filters run twice where pods are nominated
        for plugin, refusals, _ in search.check(self.nodes).objections:
            for each in refusals:
                key = plugin, each.reason, each.rule
                if twin := next((c for c in merged if (c.plugin, c.reason, c.rule) == key), None):
                    twin.nodes |= each.nodes
                else:
                    merged.append(Cause(*key, each.nodes.copy()))
        if search.nominated:
            self.nodes = self.nodes.through(search.nominated)
        yield from merged

    def _other(self, cause: Cause) -> Iterator[Cause]:
        text = storage_causes.describe(self._cluster, self._pod, cause.reason, cause.rule)
        yield replace(cause, text=text or f"{cause.plugin}: {cause.reason}")

    def _cordon(self, cause: Cause) -> Iterator[Cause]:
        yield replace(cause, text="cordoned")

    def _taints(self, cause: Cause) -> Iterator[Cause]:
        interned, tolerations = self._table.taints(), self._pod.spec.tolerations
        codes = defaultdict[Taint, list[int]](list)
        for taints, code in interned.values.items():
            for taint in taints or ():
                codes[taint].append(code)
        for taint, holders in codes.items():
            if node_rules.repels(taint, tolerations, node_rules.HARD_EFFECTS):
                text = f"taint {words.taint(taint)} is not tolerated"
                nodes = np.isin(interned.codes, holders)
                yield replace(
                    cause,
                    rule=taint,
                    nodes=nodes,
                    text="cordoned" if taint.key == CORDON_TAINT else text,
                )

    def _node_affinity(self, cause: Cause) -> Iterator[Cause]:
        if cause.reason == node_affinity.NOT_ENFORCED:
            added = words.node_terms(cause.rule.node_selector_terms or ())
            yield replace(cause, rule=None, text=f"the profile's addedAffinity needs {added}")
        if cause.reason != node_affinity.NOT_WANTED:
            return  # the PreFilter's objections, which the filter repeats
        spec = self._pod.spec
        for key, value in spec.node_selector.items():
            yield self._label(cause, key, "nodeSelector", Requirement(key, "In", (value,)))
        if (required := spec.affinity.node_affinity.required) is None:
            return
        terms = required.node_selector_terms or ()
        unexplained = ~node_rules.matching_any(self._table, required)
        for each in terms[0].match_expressions if len(terms) == 1 else ():
            part = self._label(cause, each, "node affinity", each)
            unexplained &= ~part.nodes
            yield part
        text = f"node affinity needs {words.node_terms(terms)}"
        yield replace(cause, rule=required, nodes=unexplained, text=text)

    def _label(self, cause: Cause, rule: object, field: str, wanted: Requirement) -> Cause:
        nodes = ~node_rules.matching_labels(self._table, Selector((wanted,)))
        text = needs = f"{field} needs {words.requirement(wanted)}"
        values = [node.labels.get(wanted.key) for node in self._table.objects]
        if nodes.all():
            found = sorted({each for each in values if each is not None})
            text += f"; nodes have {words.listed(found)}" if found else "; no node has that label"

        def on_node(row: int) -> str:
            has = "no such label" if values[row] is None else f"{wanted.key}={values[row]}"
            return f"{needs}, the node has {has}"

        return replace(cause, rule=rule, nodes=nodes, text=text, on_node=on_node)

    def _resources(self, cause: Cause) -> Iterator[Cause]:
        resource = cause.rule
        free, offered = self.nodes.free(resource), self.nodes.allocatable(resource)
        kept = Nodes(self._cluster).free(resource) - free
        best = int(np.where(cause.nodes, free, -np.inf).argmax())
        name = self._table.objects[best].name

        def amount(value: float) -> str:
            return words.amount(resource, value)

        def nominees(row: int) -> str:
            return f", with {amount(kept[row])} kept for nominated pods" if kept[row] else ""

        if resource == PODS:
            needs, text = "needs a pod slot", f"no pod slot is left ({name} has {offered[best]:g})"
        else:
            needs = f"needs {amount(self._pod.requests[resource])} {words.resource_name(resource)}"
            text = f"{needs}, the most free is {amount(free[best])} on {name}{nominees(best)}"
            if not offered[cause.nodes].any():
                text = f"{needs}, which these nodes do not have"

        def on_node(row: int) -> str:
            return f"{needs}, {amount(free[row])} of {amount(offered[row])} is free{nominees(row)}"

        yield replace(cause, text=text, on_node=on_node)

    def _ports(self, cause: Cause) -> Iterator[Cause]:
        port, cluster = cause.rule, self._cluster
        holders = {pod.node_name: pod for pod in cluster.pods.find(port._replace(address=None))}
        taken = f"host port {port.port}/{port.protocol} is taken by"

        def holder(row: int) -> str:
            node = self._table.objects[row].name
            return f"{self._named(holders.get(node))} on {node}"

        text = f"{taken} {_first_few(holder, cause.nodes)}"
        yield replace(cause, text=text, on_node=lambda row: f"{taken} {holder(row)}")

    def _pod_affinity(self, cause: Cause) -> Iterator[Cause]:
        if cause.reason != inter_pod_affinity.REPELLED:
            yield from self._pod_term(cause)
            return
        for term in self._whole(cause.rule):  # the filter takes placed pods' terms together
            if (nodes := self.nodes.count_in_domain(term, term.topology_key) > 0).any():
                yield from self._pod_term(replace(cause, rule=term, nodes=nodes))

    def _whole(self, terms: list[Term]) -> Iterator[Term]:
        """The terms as their pods wrote them: for any pieces, the split terms that match."""
        cluster, pod, first = self._cluster, self._pod, terms[0]
        yield from (each for each in terms if not isinstance(each, Piece))
        holders = [p for each in terms if isinstance(each, Piece) for p in cluster.pods.find(each)]
        holders += [each.pod for each in cluster.nominated.by_uid.values()]
        labels = cluster.namespace_labels(pod.namespace)
        for term in dict.fromkeys(each for holder in holders for each in holder.terms):
            alike = (term.pull, term.topology_key) == (first.pull, first.topology_key)
            matches = term.covers(pod.namespace, labels) and term.selector.matches(pod.labels)
            if alike and matches and term.is_split:
                yield term

    def _pod_term(self, cause: Cause) -> Iterator[Cause]:
        term, cluster = cause.rule, self._cluster
        key, about = term.topology_key, words.selector(term.selector)
        is_theirs = cause.reason == inter_pod_affinity.REPELLED
        holders = self._by_domain(
            cluster.pods.find(term if is_theirs else cluster.query([term])), key
        )
        if cause.reason == inter_pod_affinity.NO_PEER:
            text = f"needs a pod with {about} in the same {words.topology(key)}"
            yield replace(cause, text=text if holders else f"{text}, and none is placed")
            return
        rule = f"{'their' if is_theirs else 'its own'} anti-affinity to {about}"

        def rival(row: int) -> str:
            value = self._table.objects[row].labels.get(key)
            return f"{self._named(holders.get(value))} {words.domain(key, value)}"

        text = f"repelled by {_first_few(rival, cause.nodes)} ({rule})"
        yield replace(cause, text=text, on_node=lambda row: f"repelled by {rival(row)} ({rule})")

    def _spread(self, cause: Cause) -> Iterator[Cause]:
        constraint, key = cause.rule, cause.rule.topology_key
        if cause.reason == pod_topology_spread.UNLABELLED:
            yield replace(cause, text=f"spreading needs the node label {key}")
            return
        plugin = self._profile.plugins[cause.plugin]
        assert isinstance(plugin, pod_topology_spread.PodTopologySpread)
        counts = plugin.census(self._pod, Nodes(self._cluster), constraint)
        fewest = min(counts, key=counts.__getitem__, default=None)
        against = f"{counts.get(fewest or '', 0)} {words.domain(key, fewest)}"
        if len(counts) < constraint.min_domains:
            against = (
                f"0, as there are {len(counts)} domains and minDomains is {constraint.min_domains}"
            )

        def on_node(row: int) -> str:
            value = self._table.objects[row].labels[key]
            here = f"{words.counted(counts.get(value, 0), 'such pod')} {words.domain(key, value)}"
            return f"would exceed maxSkew {constraint.max_skew}: {here}, against {against}"

        yield replace(cause, text=on_node(int(cause.nodes.argmax())), on_node=on_node)

    def _by_domain(self, pods: Iterable[Pod], key: str) -> dict[str | None, Pod]:
        found: dict[str | None, Pod] = {}
        for pod in pods:
            if (node := self._table.get(pod.node_name)) and key in node.labels:
                found.setdefault(node.labels[key], pod)
        return found

    def _named(self, other: Pod | None) -> str:
        if other is None:
            return "a nominated pod"
        return other.name if other.namespace == self._pod.namespace else other.key


def _first_few(describe: Callable[[int], str], nodes: Mask) -> str:
    return words.listed(list(dict.fromkeys(map(describe, nodes.nonzero()[0].tolist()))), 2)


_DESCRIBERS = {
    "NodeUnschedulable": Diagnosis._cordon,
    "TaintToleration": Diagnosis._taints,
    "NodeAffinity": Diagnosis._node_affinity,
    "NodeResourcesFit": Diagnosis._resources,
    "NodePorts": Diagnosis._ports,
    "InterPodAffinity": Diagnosis._pod_affinity,
    "PodTopologySpread": Diagnosis._spread,
}
