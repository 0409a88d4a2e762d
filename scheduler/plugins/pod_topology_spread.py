from collections import ChainMap
from collections.abc import Iterator
from math import log
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from scheduler.cluster import node_rules
from scheduler.cluster.columns import Floats, Mask, Rows, extremes
from scheduler.cluster.indexes import PodQuery
from scheduler.cluster.model import Cluster
from scheduler.cluster.node_table import Interned
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Change, Plugin, PluginArgs
from scheduler.framework.scoring import MAX_SCORE
from scheduler.framework.statuses import Refusal
from scheduler.objects.affinity import SpreadConstraint
from scheduler.objects.names import is_qualified
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import EVERYTHING, NOTHING, Selector, compiled
from scheduler.objects.workloads import ReplicaSet, ReplicationController, Service, StatefulSet

HARD, SOFT = "DoNotSchedule", "ScheduleAnyway"
SKEWED = "node(s) didn't match pod topology spread constraints"
UNLABELLED = f"{SKEWED} (missing required label)"

_SYSTEM_DEFAULTS = (SpreadConstraint(3, HOSTNAME, SOFT), SpreadConstraint(5, ZONE, SOFT))
_OWNERS: dict[tuple[str, str], type[ReplicationController | ReplicaSet | StatefulSet]] = {
    (kind.api_version, kind.__name__): kind
    for kind in (ReplicationController, ReplicaSet, StatefulSet)
}


class _Rule(Struct):
    constraint: SpreadConstraint
    selector: Selector
    peers: PodQuery


class _Ground(NamedTuple):
    """The part of the cluster over which a constraint counts."""

    label: Interned
    nodes: Mask | None  # None for every node
    domains: Rows  # the codes of its topology values


class PodTopologySpread(Plugin):
    """Keeps the numbers of like pods in each zone, host or other domain close together."""

    class Args(PluginArgs, frozen=True):
        default_constraints: tuple[SpreadConstraint, ...] = ()
        defaulting_type: Literal["System", "List"] = "System"

        def __post_init__(self) -> None:
            listed = self.default_constraints
            if listed and self.defaulting_type == "System":
                raise ValueError("defaultConstraints needs defaultingType: List")
            if len({(each.topology_key, each.when_unsatisfiable) for each in listed}) < len(listed):
                raise ValueError("two defaultConstraints share topologyKey and whenUnsatisfiable")
            for each in listed:
                if each.max_skew <= 0 or not is_qualified(each.topology_key):
                    raise ValueError(
                        "each of defaultConstraints needs a valid topologyKey and maxSkew > 0"
                    )
                if each.when_unsatisfiable not in (HARD, SOFT):
                    raise ValueError(f"whenUnsatisfiable must be {HARD} or {SOFT}")
                if each.label_selector is not None:
                    raise ValueError("defaultConstraints cannot have a labelSelector")

    args: Args
    retry_on = frozenset({Change.POD_LEFT, Change.POD_CAME, Change.OTHER})
    scaled = True

    def __init__(self, args: Args | None = None) -> None:
        super().__init__(args)
        system = self.args.defaulting_type == "System"
        listed = _SYSTEM_DEFAULTS if system else self.args.default_constraints
        self._defaults = {
            action: [each for each in listed if each.when_unsatisfiable == action]
            for action in (HARD, SOFT)
        }

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        rules = self._rules(pod, nodes.cluster, HARD)
        if not rules:
            return
        keys = tuple([rule.constraint.topology_key for rule in rules])
        for rule in rules:
            constraint, peers = rule.constraint, rule.peers
            ground = _ground(pod, nodes, constraint, keys)
            totals = _totals(nodes, peers, ground)
            codes = nodes.pick(ground.label.codes)
            counts = totals.take(codes)
            by_domain = totals.take(ground.domains)
            too_few = len(by_domain) < max(constraint.min_domains, 1)
            lowest: Floats | float = 0.0 if too_few else by_domain.item(by_domain.argmin())
            if nodes.overlays:
                change = nodes.imagined(peers)
                if ground.nodes is not None:
                    change *= nodes.pick(ground.nodes)
                if not too_few:
                    lowest = _lowest_after(by_domain, counts, change)
                counts += change
            allowed = constraint.max_skew - rule.selector.matches(pod.labels)
            skewed = counts > lowest + allowed
            if ground.nodes is not None:
                yield Refusal(codes == 0, UNLABELLED, unresolvable=True, rule=constraint)
                skewed &= codes > 0
            yield Refusal(skewed, SKEWED, rule=constraint)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float | None:
        rules = self._rules(pod, nodes.cluster, SOFT)
        if not rules:
            return None
        # Under the system's defaults, a node without a zone is still scored by its host.
        lenient = self.args.defaulting_type == "System" and not pod.spec.topology_spread_constraints
        keys = () if lenient else tuple([rule.constraint.topology_key for rule in rules])
        labelled = _with_labels(nodes, keys)
        judged = nodes if labelled is None else nodes.where(nodes.pick(labelled))
        if not len(judged):
            return 0.0

        raw = _crowding(pod, judged, rules[0], keys)
        for rule in rules[1:]:
            raw += _crowding(pod, judged, rule, keys)
        raw += 0.5
        least, most = extremes(np.floor(raw, raw))
        if least < most:
            np.subtract(most + least, raw, raw)
            raw *= MAX_SCORE
            raw /= most
            np.floor(raw, raw)
        else:
            raw.fill(MAX_SCORE)
        if labelled is None or judged is nodes:
            return raw
        scores = np.zeros(len(nodes))
        scores[nodes.pick(labelled)] = raw
        return scores

    def census(self, pod: Pod, nodes: Nodes, constraint: SpreadConstraint) -> dict[str, int]:
        """The pods that a hard constraint counts in each of its domains, to explain a refusal."""
        rules = self._rules(pod, nodes.cluster, HARD)
        keys = tuple([rule.constraint.topology_key for rule in rules])
        peers = next(rule.peers for rule in rules if rule.constraint == constraint)
        ground = _ground(pod, nodes, constraint, keys)
        totals, values = _totals(nodes, peers, ground), list(ground.label.values)
        return {values[code]: int(totals[code]) for code in ground.domains}

    def _rules(self, pod: Pod, cluster: Cluster, action: str) -> list[_Rule]:
        if own := pod.spec.topology_spread_constraints:
            return [
                _Rule(each, selector := _own_selector(pod, each), _peers(pod, selector))
                for each in own
                if each.when_unsatisfiable == action
            ]
        defaults = self._defaults[action]
        if not defaults or not (selector := _default_selector(pod, cluster)).requirements:
            return []
        peers = _peers(pod, selector)
        return [_Rule(each, selector, peers) for each in defaults]


def _peers(pod: Pod, selector: Selector) -> PodQuery:
    # As upstream, an empty selector matches the pod itself but counts no other.
    counted = selector if selector.requirements else NOTHING
    return PodQuery(frozenset([pod.metadata.namespace]), counted, skips_terminating=True)


def _own_selector(pod: Pod, constraint: SpreadConstraint) -> Selector:
    selector, labels = compiled(constraint.label_selector), pod.labels
    shared = {key: labels[key] for key in constraint.match_label_keys if key in labels}
    return selector & Selector.of(shared) if shared else selector


def _default_selector(pod: Pod, cluster: Cluster) -> Selector:
    """The pods that are behind the same services and have the same controller."""
    services = cluster.selecting(Service, pod)
    groups: list[Service | ReplicaSet | StatefulSet] = [*services]
    owner = pod.controller
    kind = _OWNERS.get((owner.api_version, owner.kind)) if owner else None
    if owner and kind and (found := cluster.objects(kind).get(f"{pod.namespace}/{owner.name}")):
        if isinstance(found, ReplicationController):  # its values replace those of the services
            labels = ChainMap(found.spec.selector, *(each.spec.selector for each in services))
            return Selector.of(labels)
        groups.append(found)
    selector = groups[0].selector if groups else EVERYTHING
    for group in groups[1:]:
        selector &= group.selector
    return selector


def _with_labels(nodes: Nodes, keys: tuple[str, ...]) -> Mask | None:
    """The rows of the table that have all the labels; None if every one does."""
    mask = None
    for key in keys:
        label = nodes.table.label(key)
        if not label.on_all:
            mask = label.codes > 0 if mask is None else mask & (label.codes > 0)
    return mask


def _ground(pod: Pod, nodes: Nodes, constraint: SpreadConstraint, keys: tuple[str, ...]) -> _Ground:
    table = nodes.table
    honours_affinity = constraint.node_affinity_policy == "Honor"
    affinity = node_rules.node_requirements(pod) if honours_affinity else None
    tolerations = pod.spec.tolerations if constraint.node_taints_policy == "Honor" else None

    def compute() -> _Ground:
        labelled = _with_labels(nodes, keys)
        mask = np.ones(len(table), bool) if labelled is None else labelled
        if affinity is not None:
            mask = mask & node_rules.wanted_by(table, pod)
        if tolerations is not None:
            mask = mask & (node_rules.untolerated(table, tolerations, node_rules.HARD_EFFECTS) == 0)
        label = table.label(constraint.topology_key)
        domains = np.bincount(label.codes[mask]).nonzero()[0]
        return _Ground(label, None if mask.all() else mask, domains)

    return table.memo.get((_ground, constraint.topology_key, keys, affinity, tolerations), compute)


def _totals(nodes: Nodes, peers: PodQuery, ground: _Ground) -> Floats:
    counts = nodes.cluster.pods.counts(peers)
    return ground.label.totals(counts if ground.nodes is None else counts * ground.nodes)


def _lowest_after(by_domain: Floats, counts: Floats, change: Floats) -> Floats:
    """For each row, the count of the emptiest domain if that row's own were changed."""
    first, second = np.partition(np.append(by_domain, np.inf), 1)[:2]
    elsewhere = np.where(counts == first, second, first)
    lowest: Floats = np.where(change == 0, first, np.minimum(counts + change, elsewhere))
    return lowest


def _crowding(pod: Pod, nodes: Nodes, rule: _Rule, keys: tuple[str, ...]) -> Floats:
    """One constraint's share of the raw score, in which lower is better."""
    constraint = rule.constraint
    if constraint.topology_key == HOSTNAME:
        crowding = nodes.count(rule.peers) * log(len(nodes) + 2)
        crowding += constraint.max_skew - 1.0
        return (
            crowding if nodes.table.label(HOSTNAME).on_all else crowding * nodes.has_label(HOSTNAME)
        )
    ground = _ground(pod, nodes, constraint, keys)
    label, totals = ground.label, _totals(nodes, rule.peers, ground)
    codes = nodes.pick(label.codes)
    in_use = label.present if nodes.is_everything else np.bincount(codes).nonzero()[0]
    domains = len(in_use)
    if blank := label.values.get(""):  # upstream puts the nodes without the label in this domain
        strays = (label.codes == 0) if ground.nodes is None else (label.codes == 0) & ground.nodes
        totals[blank] += nodes.cluster.pods.counts(rule.peers)[strays].sum()
        domains -= 0 in in_use and blank in in_use
    totals *= log(domains + 2)
    totals += constraint.max_skew - 1.0
    totals[0] = 0.0
    return totals.take(codes)
