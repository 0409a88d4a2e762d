"""Unschedulable pods, and which of them a change to the cluster wakes.

Changes are collected in batches. A batch stirs the pods whose objectors care about it, and each
of those then runs its filters on the nodes that changed. Only a pod that passes is woken, so
hopeless pods cost no cycle, status write or event. Pods that look alike are tested as one.

A user's filter may read anything, so any change stirs the pods that it refused. Those tests run
in rounds at least a second apart, and only while no other pod waits its turn.
"""

from collections.abc import Hashable, Set
from dataclasses import dataclass, field
from math import inf
from random import Random
from typing import Any

import numpy as np

from scheduler.cluster.columns import all_of
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.engine.entry import Entry
from scheduler.engine.gangs.gang import Gang
from scheduler.engine.heap import Heap
from scheduler.framework.cycle import NoFit, has_prospects
from scheduler.framework.filtering import Search
from scheduler.framework.plugin import Change, Filter
from scheduler.framework.profile import Profile
from scheduler.framework.statuses import Rejection
from scheduler.objects.pods import Pod

# Each failed test puts off the next batch a little. That keeps a large hopeless backlog to a
# small share of the CPU, and costs a small one nothing.
_PAUSE_PER_TEST = 0.001
_LONGEST_PAUSE = 0.75
_ROUND_PAUSE = 1.0
RECHECK = "PluginRecheck"


@dataclass(slots=True, eq=False)
class _Group:
    """Waiting pods that every filter treats alike."""

    shape: Hashable
    members: dict[Entry, None] = field(default_factory=dict)
    rejection: Rejection | None = None
    heeds: set[Change] = field(default_factory=set)
    heeds_widely: set[Change] = field(default_factory=set)  # these can help on any node
    obstacles: list[Filter] = field(default_factory=list)  # the built-in filters that objected
    # While stirred: by which event, and on which nodes (None for all).
    event: str = ""
    nodes: frozenset[str] | None = None

    @property
    def head(self) -> Entry:
        return next(iter(self.members))

    def listen_to(self, objectors: Set[str], profile: Profile) -> None:
        if not objectors or not objectors <= profile.unpredictable:
            self.heeds.add(Change.NODE)
        for name in objectors:
            plugin = profile.plugins.get(name)  # None for an extender
            if plugin is None:
                self.heeds_widely.update(Change)
            elif plugin.retry_on is None:
                continue  # left to the rounds
            elif plugin.node_local:
                self.heeds |= plugin.retry_on
                self.heeds_widely |= plugin.retry_on & {Change.OTHER}
            else:
                self.heeds_widely |= {Change.NODE, *plugin.retry_on}
        self.heeds |= self.heeds_widely
        predictable = objectors - profile.unpredictable
        self.obstacles = [each for each in profile.filter if each.name in predictable]


class Waiting:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._groups: dict[Hashable, _Group] = {}
        self._group_of: dict[Entry, _Group] = {}
        self._stirred = Heap[_Group]()
        self._events: dict[Change, str] = {}  # the batch so far
        self._nodes: set[str] = set()
        self._stirred_nodes = frozenset[str]()
        self._failed_tests = 0
        self._pause_ends = 0.0
        self._unsure: dict[_Group, None] = {}  # those that a user's filter refused
        self._round = Heap[_Group]()
        self._wants_round = False
        self._next_round = 0.0
        self._rng = Random(0)  # its own, so that tests leave seeded decisions as they are

    def add(self, entry: Entry, failure: NoFit) -> None:
        shape = self._shape(entry)
        group = self._group_of[entry] = self._groups.setdefault(shape, _Group(shape))
        group.members[entry] = None
        # A whole cycle has just failed, which answers for all of its kind.
        self._stirred.discard(group)
        group.rejection, group.heeds, group.heeds_widely = failure.rejection, set(), set()
        self._listen(group, failure.objectors)

    def discard(self, entry: Entry) -> None:
        if group := self._group_of.pop(entry, None):
            del group.members[entry]
            if not group.members:
                self._stirred.discard(group)
                self._round.discard(group)
                self._unsure.pop(group, None)
                del self._groups[group.shape]

    def note_anything(self) -> None:
        """Something has changed that only a user's filter may care about."""
        if self._unsure:
            self._wants_round = True

    def note(self, change: Change, event: str, node: str = "") -> None:
        if self._groups:
            self.note_anything()
            self._events[change] = event
            if node:
                self._nodes.add(node)

    def due_at(self) -> float:
        if self._stirred or self._round:
            return -inf
        batch = self._pause_ends if self._events else inf
        return min(batch, self._next_round) if self._wants_round else batch

    def woken(self, now: float, ahead_of: Any, most_tests: int) -> tuple[Entry, str] | None:
        """The first stirred pod before the key `ahead_of` that passes, and what stirred it."""
        if self._events and now >= self._pause_ends:
            self._stir()
        for _ in range(most_tests):
            if not self._stirred or (
                ahead_of is not None and ahead_of <= self._stirred.first_key()
            ):
                break
            group = self._stirred.pop()
            if self._passes(group):
                entry = group.head
                self.discard(entry)
                if group.members:  # there may be room for the next one too
                    self._stirred.put(group, group.head.order)
                return entry, group.event
            self.charge(1, now)
        return self._recheck(now) if ahead_of is None and not self._stirred else None

    def charge(self, failed_tests: int, now: float) -> None:
        self._failed_tests += failed_tests
        self._pause_ends = now + min(self._failed_tests * _PAUSE_PER_TEST, _LONGEST_PAUSE)

    def _recheck(self, now: float) -> tuple[Entry, str] | None:
        """One test of the round, since a user's filter may be slow."""
        if self._wants_round and not self._round and now >= self._next_round:
            self._wants_round = False
            for group in self._unsure:
                self._round.put(group, group.head.order)
        if not self._round:
            return None
        group = self._round.pop()
        group.nodes, self._next_round = None, now + _ROUND_PAUSE
        return (group.head, RECHECK) if self._passes(group) else None

    def _listen(self, group: _Group, objectors: Set[str]) -> None:
        profile = group.head.profile
        group.listen_to(objectors, profile)
        if not objectors.isdisjoint(profile.unpredictable):
            self._unsure[group] = None

    def _stir(self) -> None:
        events, nodes = self._events, frozenset(self._nodes)
        if self._stirred:  # some have yet to look at the last batch's nodes
            nodes |= self._stirred_nodes & self._cluster.nodes.rows.keys()
        self._events, self._nodes, self._stirred_nodes, self._failed_tests = {}, set(), nodes, 0
        for group in self._groups.values():
            if heeded := group.heeds.intersection(events):
                if group not in self._stirred:
                    group.nodes = nodes
                    self._stirred.put(group, group.head.order)
                local = group.nodes is not None and heeded.isdisjoint(group.heeds_widely)
                group.event, group.nodes = events[min(heeded)], nodes if local else None

    def _passes(self, group: _Group) -> bool:
        cluster, entry, names = self._cluster, group.head, group.nodes
        if isinstance(group.shape, Gang):
            return True  # only a trial can tell, and one that fails is charged as tests are
        table = cluster.nodes
        rows = (
            None if names is None else table.memo.get(names, lambda: table.rows_of(sorted(names)))
        )
        nodes = Nodes(cluster, rows)
        try:
            if not group.rejection and _still_blocked(entry.pod, group.obstacles, nodes):
                return False
            search = Search(entry.profile, cluster, entry.pod, self._rng)
            if search.rejection != group.rejection:
                return True  # if nothing else, its message is out of date
            if has_prospects(entry.profile, search, nodes):
                return True
        except Exception:
            return True  # a cycle will meet the same error, and report it
        self._listen(group, search.objectors)
        return False

    def _shape(self, entry: Entry) -> Hashable:
        pod = entry.pod
        if gang := entry.short_gang:
            return gang
        if entry.profile.reads_anything or self._cluster.nominated.node_of(pod):
            return entry
        return entry.demands(), frozenset(pod.labels.items()), pod.controller


def _still_blocked(pod: Pod, obstacles: list[Filter], nodes: Nodes) -> bool:
    """Whether the old obstacles alone refuse all the nodes, which is much the quickest to find."""
    may_evict = min(nodes.cluster.pods.priorities, default=inf) < pod.priority
    refused = np.zeros(len(nodes), bool)
    for plugin in obstacles:
        for each in plugin.filter(pod, nodes):
            refused |= each.nodes & each.unresolvable if may_evict else each.nodes
        if all_of(refused):
            return True
    return False
