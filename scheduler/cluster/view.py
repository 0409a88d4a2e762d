"""What a plugin is handed: some or all of the nodes, read as arrays."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cluster.columns import Floats, Mask, Rows, all_of
from scheduler.cluster.indexes import PodQuery
from scheduler.cluster.lineups import measured
from scheduler.cluster.model import Cluster
from scheduler.objects.affinity import Pull, Term
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod

Value = TypeVar("Value", bound=np.generic)


class Overlay:
    """Pods imagined onto a node (sign 1) or off it (sign -1), as seen by that node's row alone.

    Each row is its own what-if, so one pass of the filters tries them all. The owner may
    change `signs` between passes; 0 leaves the pod as it really is.
    """

    def __init__(self, pods: Sequence[Pod], rows: Rows, sign: int) -> None:
        self.pods, self.rows = pods, rows
        self.signs = np.full(len(pods), float(sign))
        self._arrivals = pods if sign > 0 else ()
        self._weights: dict[Hashable, Floats] = {}

    @cached_property
    def terms(self) -> list[Term]:
        """The affinity terms that the model may not know."""
        holders = measured(self._arrivals, _has_terms).nonzero()[0].tolist()
        marks = dict.fromkeys([mark for each in holders for mark in self.pods[each].marks])
        return [each for each in marks if isinstance(each, Term) and not each.is_split]

    def change(self, key: Hashable, weigh: Callable[[Pod], float], size: int) -> Floats:
        """What the pods add to each row of the table. `key` stands for `weigh`."""
        if key not in self._weights:
            self._weights[key] = measured(self.pods, weigh, key)
        changes = np.bincount(self.rows, self._weights[key] * self.signs, size)
        return changes.astype(np.float64, copy=False)


def _has_terms(pod: Pod) -> bool:
    return bool(pod.terms)


class Nodes:
    """A selection of nodes. Each array that it gives has one value for each, in the same order.

    The arrays may be the model's own: compute new ones from them, never write to them.
    """

    def __init__(
        self, cluster: Cluster, rows: Rows | None = None, overlays: tuple[Overlay, ...] = ()
    ) -> None:
        self.cluster = cluster
        self.table = cluster.nodes
        self.overlays = overlays
        self._rows = rows  # None for every node, which spares each read a copy

    @property
    def is_everything(self) -> bool:
        return self._rows is None

    def __len__(self) -> int:
        return len(self.table.objects if self._rows is None else self._rows)

    def __getitem__(self, position: int) -> Node:
        return self.table.objects[position if self._rows is None else self._rows[position]]

    def __iter__(self) -> Iterator[Node]:
        return map(self.table.objects.__getitem__, self.rows.tolist())

    @property
    def rows(self) -> Rows:
        """Where these nodes are in the table."""
        return np.arange(len(self.table)) if self._rows is None else self._rows

    def at(self, positions: Rows) -> "Nodes":
        rows = positions if self._rows is None else self._rows.take(positions)
        return Nodes(self.cluster, rows, self.overlays)

    def where(self, mask: Mask) -> "Nodes":
        return self if all_of(mask) else self.at(mask.nonzero()[0])

    def through(self, overlay: Overlay) -> "Nodes":
        return Nodes(self.cluster, self._rows, (*self.overlays, overlay))

    def pick(self, column: NDArray[Value]) -> NDArray[Value]:
        """These nodes' values, out of a column of the whole table."""
        return column if self._rows is None else column.take(self._rows)

    def allocatable(self, resource: str) -> Floats:
        """CPU is in millicores, the rest in bytes or items; `pods` is a resource too."""
        return self.pick(self.table.allocatable(resource))

    def requested(self, resource: str) -> Floats:
        requested = self.pick(self.cluster.pods.requested(resource))
        if not self.overlays:
            return requested
        return requested + self._change(resource, lambda pod: pod.footprint.get(resource, 0))

    def free(self, resource: str) -> Floats:
        return self.allocatable(resource) - self.requested(resource)

    def has_label(self, key: str) -> Mask:
        return self.pick(self.table.label(key).codes) > 0

    def count(self, what: Hashable) -> Floats:
        """The pods on each node that match a `PodQuery`, or that hold one of `Pod.marks`."""
        counts = self.pick(self.cluster.pods.counts(what))
        return counts + self.imagined(what) if self.overlays else counts

    def count_in_domain(self, what: Hashable, key: str) -> Floats:
        """Like `count`, over all nodes that share the node's value of a label; 0 if it has none."""
        counts = self.by_domain(self.cluster.pods.counts(what), key)
        return counts + self.imagined(what) * self.has_label(key) if self.overlays else counts

    def count_holders(self, terms: frozenset[Term], key: str) -> Floats:
        """`count_in_domain`, summed over the terms by their weights."""
        counts = self.by_domain(self.cluster.pods.holding({t: t.weight for t in terms}), key)
        if not self.overlays:
            return counts
        imagined = self._change(
            terms, lambda pod: sum(t.weight for t in terms.intersection(pod.marks))
        )
        return counts + imagined * self.has_label(key)

    def by_domain(self, column: Floats, key: str) -> Floats:
        """A column of the whole table, summed over the nodes that share each node's label value."""
        label = self.table.label(key)
        if label.tells_apart:
            return self.pick(column)
        return label.totals(column).take(self.pick(label.codes))

    def imagined(self, what: Hashable) -> Floats:
        """The part of `count` that is due to overlays."""
        if isinstance(what, PodQuery):
            return self._change(what, what.matches)
        return self._change(what, lambda pod: what in pod.marks)

    def pods_at(self, position: int) -> list[Pod]:
        """The pods on one of the nodes."""
        node = self[position].name
        pods = {pod.uid: pod for pod in self.cluster.pods.on(node)}
        for overlay in self.overlays:
            for index in (overlay.rows == self.table.rows[node]).nonzero()[0].tolist():
                pod, sign = overlay.pods[index], overlay.signs[index]
                if sign > 0:
                    pods[pod.uid] = pod
                elif sign < 0:
                    del pods[pod.uid]
        return list(pods.values())

    def terms_about(self, pod: Pod, *, forbidding: bool) -> list[Term]:
        """Other pods' terms and pieces that match this pod: those that forbid, or all the rest."""
        terms = self.cluster.pods.terms[forbidding].matching(pod)
        for overlay in self.overlays:
            more = [
                each
                for each in overlay.terms
                if (each.pull is Pull.FORBIDS) == forbidding and each.selector.matches(pod.labels)
            ]
            terms = list(dict.fromkeys(terms + more)) if more else terms
        if not terms:
            return terms
        namespace = pod.metadata.namespace
        labels = self.cluster.namespace_labels(namespace)
        return [term for term in terms if term.covers(namespace, labels)]

    def _change(self, key: Hashable, weigh: Callable[[Pod], Any]) -> Floats:
        total = np.zeros(len(self))
        for overlay in self.overlays:
            total += self.pick(overlay.change(key, weigh, len(self.table)))
        return total
