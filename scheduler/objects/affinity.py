"""A pod's rules about nodes and about other pods."""

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import field
from msgspec.structs import astuple

from scheduler.objects.meta import Part
from scheduler.objects.selectors import (
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Selector,
    compiled,
)

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class PreferredNodeTerm(Part, frozen=True):
    weight: int = 0
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeRules(Part, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name=_PREFERRED)


class PodTerm(Part, frozen=True):
    topology_key: str = ""
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None


class PreferredPodTerm(Part, frozen=True):
    weight: int = 0
    pod_affinity_term: PodTerm = PodTerm()


class PodRules(Part, frozen=True):
    required: tuple[PodTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name=_PREFERRED)


class Affinity(Part, frozen=True):
    node_affinity: NodeRules = NodeRules()
    pod_affinity: PodRules = PodRules()
    pod_anti_affinity: PodRules = PodRules()


class SpreadConstraint(Part, frozen=True):
    max_skew: int = 0
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class Pull(StrEnum):
    REQUIRES = "requires"
    FORBIDS = "forbids"
    PREFERS = "prefers"  # with a negative weight, avoids


_Rule = tuple[Pull, str, Selector, frozenset[str], Selector | None]  # a term without its weight


class Term(Part, frozen=True, cache_hash=True):
    """One affinity or anti-affinity term, equal for all the pods that share it."""

    pull: Pull
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None
    weight: int

    def covers(self, namespace: str, namespace_labels: Mapping[str, str]) -> bool:
        selector = self.namespace_selector
        return namespace in self.namespaces or (
            selector is not None and selector.matches(namespace_labels)
        )

    @property
    def is_split(self) -> bool:
        """Whether its `pieces` stand for it, when other pods are judged."""
        return self.selector.as_difference() is not None


class Piece(Term, frozen=True, cache_hash=True):
    """The weights of the pieces that match a pod add up to those of the split terms that do."""


def pieces(terms: Iterable[Term]) -> tuple[Piece, ...]:
    """A term that only excludes matches nearly every pod. Of thousands of pieces, few do."""
    weights = Counter[_Rule]()
    for term in terms:
        pull, key, selector, names, scope, weight = astuple(term)
        while parts := selector.as_difference():
            selector, excluded = parts
            weights[pull, key, excluded, names, scope] -= weight
        if selector is not term.selector:
            weights[pull, key, selector, names, scope] += weight
    return tuple([Piece(*rule, weight) for rule, weight in weights.items()])


def pod_terms(affinity: Affinity, namespace: str) -> tuple[Term, ...]:
    """The terms of a pod in `namespace`. Repeats become one term with their summed weight."""
    attract, repel = affinity.pod_affinity, affinity.pod_anti_affinity
    listed = [
        *[(Pull.REQUIRES, term, 1) for term in attract.required],
        *[(Pull.FORBIDS, term, 1) for term in repel.required],
        *[(Pull.PREFERS, each.pod_affinity_term, each.weight) for each in attract.preferred],
        *[(Pull.PREFERS, each.pod_affinity_term, -each.weight) for each in repel.preferred],
    ]
    weights = Counter[_Rule]()
    for pull, term, weight in listed:
        scope = None if term.namespace_selector is None else compiled(term.namespace_selector)
        names = frozenset(term.namespaces if term.namespaces or scope else [namespace])
        weights[pull, term.topology_key, compiled(term.label_selector), names, scope] += weight
    return tuple([Term(*rule, weight) for rule, weight in weights.items()])
