"""Pending pods for which room is kept on a node."""

from operator import attrgetter
from typing import NamedTuple

from scheduler.cluster.columns import Rows
from scheduler.cluster.indexes import Buckets
from scheduler.cluster.lineups import Lineup, Lineups, measured
from scheduler.cluster.node_table import NodeTable
from scheduler.objects.pods import Pod


class Nomination(NamedTuple):
    pod: Pod
    node: str
    rank: float  # pods of a higher priority than this may take the room


class Nominations:
    def __init__(self) -> None:
        self.by_uid: dict[str, Nomination] = {}
        self._by_node = Buckets[str, str]()
        self._lineups = Lineups(lambda uid: self.by_uid[uid].pod)

    def node_of(self, pod: Pod) -> str:
        nomination = self.by_uid.get(pod.uid)
        return nomination.node if nomination else ""

    def on(self, node: str) -> list[Nomination]:
        return [self.by_uid[uid] for uid in self._by_node.get(node, ())]

    def ahead_of(self, pod: Pod, table: NodeTable) -> tuple[Lineup, Rows]:
        """The pods whose room this one must leave, and the rows of their nodes."""
        pods = self._lineups.of(self.by_uid)
        rows = table.row_of_each(map(attrgetter("node"), self.by_uid.values()))
        ranks = measured(pods, lambda each: self.by_uid[each.uid].rank, Nomination.rank)
        others = pods.slots != self._lineups.get(pod.uid, -1)
        ahead = ((ranks >= pod.priority) & (rows >= 0) & others).nonzero()[0]
        return pods.at(ahead), rows.take(ahead)

    def put(self, nomination: Nomination) -> None:
        self.remove(nomination.pod.uid)
        self.by_uid[nomination.pod.uid] = nomination
        self._by_node.add(nomination.node, nomination.pod.uid)

    def remove(self, uid: str) -> Nomination | None:
        nomination = self.by_uid.pop(uid, None)
        if nomination:
            self._by_node.discard(nomination.node, uid)
            self._lineups.forget(uid)
        return nomination
