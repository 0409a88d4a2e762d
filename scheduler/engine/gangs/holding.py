"""Keeping room for the first gang in line, so that small pods cannot starve it."""

from collections.abc import Mapping
from math import inf
from random import Random

import numpy as np

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes, Overlay
from scheduler.engine.entry import Entry
from scheduler.engine.gangs.gang import Gang
from scheduler.engine.gangs.room import domains, shortage
from scheduler.framework.extender import Steps
from scheduler.framework.filtering import Search
from scheduler.framework.stopwatch import Stopwatch
from scheduler.objects.daemons import is_daemon
from scheduler.objects.gangs import gang_of
from scheduler.objects.pods import Pod


class Holding:
    """Picks the nodes that are nearest to having room. Members are then nominated to them.

    Nobody knows which pods will end. So nodes that are still not free after a while give way to
    others, and the while doubles each time, so that long jobs are waited out too.
    """

    def __init__(self, cluster: Cluster, patience: float) -> None:
        self.gang: Gang | None = None
        self.review_at = inf
        self._cluster, self._first_patience = cluster, patience
        self._patience = patience
        self._slow: set[str] = set()  # nodes that were given up on
        self._awaited: set[str] = set()  # held nodes that lack room so far

    def is_next(self, gang: Gang, now: float) -> bool:
        holder = self.gang
        if now < gang.waiting_since + self._first_patience:
            return False
        if holder is None or holder is gang:
            return True
        if not any(self._cluster.nominated.node_of(each.pod) for each in holder.pending.values()):
            return True  # its members have gone, or are gated
        return _first(gang).order < _first(holder).order  # type: ignore[no-any-return]

    def let_go(self, gang: Gang) -> None:
        if self.gang is gang:
            self.gang, self.review_at = None, inf

    def choose(
        self,
        gang: Gang,
        members: list[Entry],
        held: Mapping[Entry, str],
        now: float,
        watch: Stopwatch,
    ) -> Steps[dict[Entry, str]]:
        """A node for each member that is needed; none if the cluster could never hold the gang."""
        cluster = self._cluster
        if self.gang is gang and now >= self.review_at:
            self._slow = (self._slow | self._awaited) & cluster.nodes.rows.keys()
            self._patience *= 2
            self.review_at = now + self._patience
        if shortage(cluster, gang, ignoring_below=inf):
            return {}
        slow = cluster.nodes.mask(self._slow if self.gang is gang else ())
        passing = [
            pod
            for pod in cluster.pods.by_uid.values()
            if pod.node_name in cluster.nodes.rows and _may_leave(pod, gang)
        ]
        gone = Overlay(passing, cluster.nodes.rows_of(pod.node_name for pod in passing), sign=-1)
        choices = domains(cluster, gang, members, emptied=True)
        for domain in sorted(choices, key=lambda each: bool(each.nodes.pick(slow).any())):
            penalty = np.where(domain.nodes.pick(slow), 2.0, 0.0)
            nodes, awaited = yield from self._spread(
                gang, members, domain.nodes, gone, penalty, held, watch
            )
            if len(nodes) == gang.missing:
                if self.gang is not gang:
                    self.gang, self._slow, self._patience = gang, set(), self._first_patience
                    self.review_at = now + self._patience
                self._awaited = awaited
                return nodes
        return {}

    def _spread(
        self,
        gang: Gang,
        members: list[Entry],
        nodes: Nodes,
        gone: Overlay,
        penalty: Floats,
        held: Mapping[Entry, str],
        watch: Stopwatch,
    ) -> Steps[tuple[dict[Entry, str], set[str]]]:
        cluster, needed = self._cluster, gang.missing
        chosen: dict[Entry, str] = {}
        awaited: set[str] = set()
        try:
            for tried, entry in enumerate(members):
                if len(chosen) == needed or tried - len(chosen) > len(members) - needed:
                    break
                search = Search(entry.profile, cluster, entry.pod, Random(0))
                possible = not search.rejection and search.check(nodes.through(gone)).feasible
                if not np.any(possible):
                    continue
                fits = search.check(nodes).feasible
                merit = np.where(fits, 2.0, _nearness(entry.pod, nodes) - penalty)
                merit += 1e-6 * nodes.pick(cluster.nodes.mask([held.get(entry, "")]))  # stay put
                best = int(np.where(possible, merit, -inf).argmax())
                chosen[entry] = nodes[best].name
                if not fits[best]:
                    awaited.add(chosen[entry])
                cluster.put(entry.pod.placed_on(chosen[entry]))
                if watch.is_overdue():
                    yield None
        finally:
            for entry in chosen:
                cluster.remove(entry.pod)
        return chosen, awaited


def _first(gang: Gang) -> Entry:
    return next(iter(gang.pending.values()))


def _may_leave(pod: Pod, gang: Gang) -> bool:
    return not is_daemon(pod) and gang_of(pod) != gang.key


def _nearness(pod: Pod, nodes: Nodes) -> Floats:
    """The share of its scarcest request that each node has free, from -1 to 1."""
    nearness = np.ones(len(nodes))
    for resource, amount in pod.requests.items():
        if amount > 0:
            nearness = np.minimum(nearness, nodes.free(resource) / float(amount))
    return nearness.clip(min=-1)
