"""The pods that are on nodes, bound or assumed, and running counts of them per node."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain, repeat
from typing import Any

import numpy as np
from msgspec.structs import replace

from scheduler.cluster.columns import Floats, Rows
from scheduler.cluster.indexes import Buckets, LabelIndex, PodQuery, SelectorIndex
from scheduler.cluster.lineups import Lineup, Lineups
from scheduler.cluster.node_table import NodeTable
from scheduler.objects.affinity import Pull, Term
from scheduler.objects.pods import Pod

# A mark with no more holders than this gets no column: each pod may have a term of its own.
_FEW = 8


class PlacedPods:
    """A pod whose node is unknown is kept, and starts to count when that node appears."""

    def __init__(self, table: NodeTable) -> None:
        self.by_uid: dict[str, Pod] = {}
        self.priorities = Counter[int]()
        # The affinity terms that placed pods hold, or their pieces, by whether they forbid.
        self.terms = {forbids: SelectorIndex[Term]() for forbids in (False, True)}
        self._table = table
        self._by_node = Buckets[str, str]()
        self._by_mark = Buckets[Hashable, str]()
        self._by_label = LabelIndex()
        self._lineups = Lineups(self.by_uid.__getitem__)
        # Exact totals, which the columns copy: adding and subtracting huge floats would drift.
        self._usage: dict[str, dict[str, int]] = {}
        self._requested = table.columns(self._build_requested, 128)
        self._counted = SelectorIndex[Hashable]()  # the queries that have a column
        self._counts = table.columns(self._build_counts, 2048, self._counted.discard)

    def __len__(self) -> int:
        return len(self.by_uid)

    def on(self, node: str) -> list[Pod]:
        return [self.by_uid[uid] for uid in self._by_node.get(node, ())]

    def lineup(self, nodes: Iterable[str]) -> tuple[Lineup, Rows]:
        """The pods of one node after another, and for each its node's position in `nodes`."""
        uids = list(map(self._by_node.get, nodes, repeat(())))
        positions = np.arange(len(uids)).repeat(list(map(len, uids)))
        return self._lineups.of(chain.from_iterable(uids)), positions

    def find(self, what: Hashable) -> Iterator[Pod]:
        """The pods that match a `PodQuery`, or that hold one of `Pod.marks`."""
        if isinstance(what, PodQuery):
            return filter(what.matches, self._by_label.candidates(what))
        return map(self.by_uid.__getitem__, self._by_mark.get(what, ()))

    def counts(self, what: Hashable) -> Floats:
        """How many of the pods that `find` would give are on each node."""
        if (column := self._counts.get(what)) is not None:
            return column
        if isinstance(what, PodQuery) and (parts := what.selector.as_difference()):
            wider, excluded = (self.counts(replace(what, selector=each)) for each in parts)
            return wider - excluded
        return self._counts[what]

    def holding(self, weights: Mapping[Any, float]) -> Floats:
        """The weights of the marks that each node's pods hold, summed."""
        total = np.zeros(len(self._table) + 1)  # the last is for pods on unknown nodes
        rows, by_uid, held = self._table.rows, self.by_uid, total[:-1]
        for mark, weight in weights.items():
            holders = self._by_mark.get(mark, ())
            if len(holders) > _FEW:
                held += self._counts[mark] * float(weight)
            else:
                for uid in holders:
                    total[rows.get(by_uid[uid].spec.node_name, -1)] += weight
        return held

    def requested(self, resource: str) -> Floats:
        return self._requested[resource]

    def put(self, pod: Pod) -> None:
        uid = pod.uid
        old = self.by_uid.get(uid)
        self._lineups.forget(uid)
        if old is not None and old.counts_like(pod):
            pod.inherit(old)
            self.by_uid[uid] = pod
            self._by_label.add(uid, pod)
            if old.status.phase != pod.status.phase:  # a query may count only running pods
                self._tally(old, -1)
                self._tally(pod, +1)
            return
        # Worked out first, so that a pod that cannot be read leaves the model as it was.
        marks = pod.marks
        if old is not None:
            self.remove(uid)
        self.by_uid[uid] = pod
        self.priorities[pod.spec.priority] += 1
        self._by_node.add(pod.spec.node_name, uid)
        self._by_label.add(uid, pod)
        for mark in marks:
            if isinstance(mark, Term) and mark not in self._by_mark and not mark.is_split:
                scope = None if mark.namespace_selector else mark.namespaces
                self.terms[mark.pull is Pull.FORBIDS].add(mark, mark.selector, scope)
            self._by_mark.add(mark, uid)
        self._charge(pod, +1)
        self._tally(pod, +1)

    def remove(self, uid: str) -> Pod | None:
        pod = self.by_uid.pop(uid, None)
        if pod is None:
            return None
        self._lineups.forget(uid)
        self._charge(pod, -1)
        self._tally(pod, -1)
        self.priorities[pod.priority] -= 1
        if not self.priorities[pod.priority]:
            del self.priorities[pod.priority]
        self._by_node.discard(pod.node_name, uid)
        if pod.node_name not in self._by_node:
            del self._usage[pod.node_name]
        self._by_label.remove(uid, pod)
        for mark in pod.marks:
            self._by_mark.discard(mark, uid)
            if isinstance(mark, Term) and mark not in self._by_mark:
                self.terms[mark.pull is Pull.FORBIDS].discard(mark)
        return pod

    def node_appeared(self, name: str) -> None:
        for resource, column in self._requested.items():
            column[self._table.rows[name]] = self._usage.get(name, {}).get(resource, 0)
        for pod in self.on(name):
            self._tally(pod, +1)

    def _charge(self, pod: Pod, sign: int) -> None:
        node, columns = pod.spec.node_name, self._requested
        usage = self._usage.setdefault(node, {})
        row = self._table.rows.get(node) if columns else None
        for resource, amount in pod.footprint.items():
            total = usage[resource] = usage.get(resource, 0) + sign * amount
            if row is not None and resource in columns:
                columns[resource][row] = total

    def _tally(self, pod: Pod, sign: float) -> None:
        columns = self._counts
        if not columns or (row := self._table.rows.get(pod.spec.node_name)) is None:
            return
        for query in self._counted.matching(pod):
            if isinstance(query, PodQuery) and query.covers(pod):
                columns[query][row] += sign
        for mark in pod.marks:
            if mark in columns:
                columns[mark][row] += sign

    def _build_requested(self, resource: str) -> Floats:
        usages = (self._usage.get(node.name, {}) for node in self._table.objects)
        return np.array([usage.get(resource, 0) for usage in usages], np.float64)

    def _build_counts(self, what: Hashable) -> Floats:
        if isinstance(what, PodQuery):
            self._counted.add(what, what.selector, what.namespaces)
        counts = np.zeros(len(self._table))
        if nodes := [pod.spec.node_name for pod in self.find(what)]:
            np.add.at(counts, self._table.rows_of(nodes), 1.0)
        return counts
