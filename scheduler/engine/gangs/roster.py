"""Keeps each gang's members in step with the model and the queue."""

from math import inf

from scheduler.cluster.model import Cluster
from scheduler.engine.entry import Place
from scheduler.engine.gangs.gang import Gang
from scheduler.engine.gangs.rules import Rules
from scheduler.engine.queue import Queue
from scheduler.objects.gangs import MIN_MEMBERS, PACK_BY, gang_of
from scheduler.objects.meta import ApiObject
from scheduler.objects.pods import Pod

_GANG_CHANGED = "GangChange"


class Roster:
    def __init__(self, cluster: Cluster, queue: Queue, assumed: dict[str, str]) -> None:
        self.gangs: dict[str, Gang] = {}
        self._cluster, self._queue, self._assumed = cluster, queue, assumed
        self._of_live: dict[str, Gang] = {}
        self._of_succeeded: dict[str, Gang] = {}

    def review(self, pod: Pod, now: float) -> None:
        """Call it whenever a pod has changed, been placed or unplaced, or gone."""
        key = gang_of(pod)
        old = self._of_live.get(pod.uid) if self._of_live else None
        if key is None and old is None:
            return
        uid = pod.uid
        entry, placed = self._queue.entries.get(uid), self._cluster.pods.by_uid.get(uid)
        is_member = (entry.profile.places_gangs if entry else placed) and not pod.terminating
        new = self._gang(key) if key and is_member else None
        moved = old is not new or (old is not None and (uid in old.placed) != bool(placed))
        was_placed = old and uid in old.placed
        if entry:
            entry.gang = new
        if old and moved:
            old.placed.pop(uid, None)
            old.pending.pop(uid, None)
            del self._of_live[uid]
        if new:
            self._of_live[uid] = new
            if placed:
                new.placed[uid] = placed.node_name
            elif entry:
                if not new.pending and new.bind_by == inf:
                    new.waiting_since = now
                new.pending[uid] = entry
            if _speaks_for(new, pod):
                new.declarer = pod
            if new.pending and new.declarer:
                new.rules = Rules.read(self._cluster, new.key, new.declarer)
        for gang in filter(None, dict.fromkeys([old, new])):
            self._stop_clock_if_settled(gang)
            # A member in flight is about to have, or has just had, a turn for the whole gang.
            if moved and not (gang is new and entry and entry.place is Place.IN_FLIGHT):
                self._stir(gang, now)
        if old and was_placed and not old.placed and old.rules.pack_by:
            self._wake_all(old, now)  # no domain binds them any more

    def add_succeeded(self, pod: ApiObject, now: float) -> None:
        """A member that has done its work still counts towards the gang's size."""
        self.remove_succeeded(pod, now)
        if key := gang_of(pod):
            gang = self._of_succeeded[pod.uid] = self._gang(key)
            gang.succeeded.add(pod.uid)
            self._stir(gang, now)

    def remove_succeeded(self, pod: ApiObject, now: float) -> None:
        if gang := self._of_succeeded.pop(pod.uid, None):
            gang.succeeded.discard(pod.uid)
            self._stir(gang, now)

    def group_changed(self, key: str, now: float) -> None:
        gang = self.gangs.get(key)
        if gang and gang.pending and gang.declarer:
            old, gang.rules = gang.rules, Rules.read(self._cluster, key, gang.declarer)
            if gang.rules != old:
                self._wake_all(gang, now)

    def bound(self, gang: Gang) -> int:
        """How many members the watch has shown on a node."""
        return sum(uid not in self._assumed for uid in gang.placed)

    def _gang(self, key: str) -> Gang:
        if key not in self.gangs:
            self.gangs[key] = Gang(key)
        return self.gangs[key]

    def _stop_clock_if_settled(self, gang: Gang) -> None:
        """The timeout runs only while a gang is partly bound."""
        if gang.bind_by < inf and (
            not gang.placed or (not gang.missing and self._assumed.keys().isdisjoint(gang.placed))
        ):
            gang.bind_by, gang.timed_out = inf, False

    def _wake_all(self, gang: Gang, now: float) -> None:
        for entry in gang.pending.values():
            if entry.place is Place.UNSCHEDULABLE:
                self._queue.activate(entry, _GANG_CHANGED, now)

    def _stir(self, gang: Gang, now: float) -> None:
        """Any one member's turn is the whole gang's."""
        if not (gang.pending or gang.placed or gang.succeeded):
            del self.gangs[gang.key]
        elif gang.reason or (gang.placed and gang.missing):
            for entry in gang.pending.values():
                if entry.place in (Place.ACTIVE, Place.UNSCHEDULABLE):
                    self._queue.activate(entry, _GANG_CHANGED, now)
                    break


def _speaks_for(gang: Gang, pod: Pod) -> bool:
    """The member that declares most does; of equals, the pending one that was seen last."""
    old = gang.declarer
    if old is None or old.uid == pod.uid:
        return True
    said, says = (len(each.annotations.keys() & {MIN_MEMBERS, PACK_BY}) for each in (old, pod))
    has_left = old.uid not in gang.pending and old.uid not in gang.placed
    return says > said or (pod.uid in gang.pending and (says == said or has_left))
