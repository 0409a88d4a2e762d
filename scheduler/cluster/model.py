"""The whole model, and the way that changes enter it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from scheduler.cluster.columns import Memo
from scheduler.cluster.indexes import PodQuery, SelectorIndex
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.nominations import Nominations
from scheduler.cluster.placed import PlacedPods
from scheduler.cluster.storage import Storage
from scheduler.objects.affinity import Term
from scheduler.objects.gangs import PodGroup
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import EVERYTHING
from scheduler.objects.storage import STORAGE_KINDS
from scheduler.objects.workloads import (
    Namespace,
    PodDisruptionBudget,
    ReplicaSet,
    ReplicationController,
    Service,
    StatefulSet,
)

T = TypeVar("T", bound=ApiObject)
S = TypeVar("S", Service, PodDisruptionBudget)

# Nothing is decided without these.
REQUIRED_KINDS: tuple[type[ApiObject], ...] = (
    Node,
    Pod,
    Namespace,
    Service,
    ReplicationController,
    ReplicaSet,
    StatefulSet,
)
# A cluster may lack or forbid these; that stops only the pods that need them.
OPTIONAL_KINDS: tuple[type[ApiObject], ...] = (PodDisruptionBudget, PodGroup, *STORAGE_KINDS)


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods = PlacedPods(self.nodes)
        self.nominated = Nominations()
        self.unreadable: set[type[ApiObject]] = set()  # optional kinds that cannot be listed
        self.evicted: dict[str, Pod] = {}  # by UID, the preempted pods that have yet to go
        self.stuck: set[str] = set()  # those among them that are long overdue
        self._objects: defaultdict[type[ApiObject], dict[str, Any]] = defaultdict(dict)
        self.storage = Storage(self.nodes, self.pods, self._objects)
        self._selecting = {kind: SelectorIndex[str]() for kind in (Service, PodDisruptionBudget)}
        self._scopes = Memo(256)
        self.budget_memo = Memo(1)  # for what depends on which pods the budgets select

    def objects(self, kind: type[T]) -> Mapping[str, T]:
        """All objects of a kind other than nodes and pods, by key."""
        return self._objects[kind]

    def put(self, item: ApiObject) -> None:
        """Add or replace an object. A pod must have a node."""
        if isinstance(item, Pod):
            self.pods.put(item)
            self.storage.pod_placed(item)
        elif isinstance(item, Node):
            old = self.nodes.get(item.name)
            self.nodes.put(item)
            if old is None:
                self.pods.node_appeared(item.name)
            self.storage.node_changed(old, item)
        elif isinstance(item, STORAGE_KINDS):
            self.storage.replace(type(item), item.key, item)
        elif isinstance(item, PodDisruptionBudget) and self._selects_as_before(item):
            self._objects[PodDisruptionBudget][item.key] = item  # as after each eviction
        else:
            self.remove(item)
            self._objects[type(item)][item.key] = item
            if isinstance(item, Service | PodDisruptionBudget) and item.selector != EVERYTHING:
                self._selecting[type(item)].add(item.key, item.selector, [item.namespace])

    def remove(self, item: ApiObject) -> None:
        if isinstance(item, Pod):
            self.pods.remove(item.uid)
            self.storage.pod_removed(item)
            self.evicted.pop(item.uid, None)
            self.stuck.discard(item.uid)
        elif isinstance(item, Node):
            if item.name in self.nodes.rows:
                self.storage.node_leaving(item.name)
                self.nodes.remove(item.name)
        elif isinstance(item, STORAGE_KINDS):
            self.storage.replace(type(item), item.key, None)
        else:
            self._objects[type(item)].pop(item.key, None)
            if isinstance(item, Service | PodDisruptionBudget):
                self._selecting[type(item)].discard(item.key)
            if isinstance(item, PodDisruptionBudget):
                self.budget_memo.clear()
            elif isinstance(item, Namespace):
                self._scopes.clear()

    def selecting(self, kind: type[S], pod: Pod) -> list[S]:
        """The services or budgets that select the pod, leaving out those that select all pods."""
        return [self._objects[kind][key] for key in self._selecting[kind].matching(pod)]

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self._objects[Namespace].get(name)
        return namespace.labels if namespace else {}

    def query(self, terms: Iterable[Term]) -> PodQuery:
        """The pods that match every one of the terms."""
        namespaces, selector = None, EVERYTHING
        for term in terms:
            selector = selector & term.selector if selector.requirements else term.selector
            if (scope := self._scope(term)) is not None:
                namespaces = scope if namespaces is None else namespaces & scope
        return PodQuery(namespaces, selector)

    def _selects_as_before(self, budget: PodDisruptionBudget) -> bool:
        old = self.objects(PodDisruptionBudget).get(budget.key)
        return old is not None and old.selector == budget.selector

    def _scope(self, term: Term) -> frozenset[str] | None:
        if term.namespace_selector is None:
            return term.namespaces
        if term.namespace_selector == EVERYTHING:
            return None
        known = self.objects(Namespace).values()
        return self._scopes.get(
            (term.namespaces, term.namespace_selector),
            lambda: (
                term.namespaces
                | {each.name for each in known if term.covers(each.name, each.labels)}
            ),
        )
