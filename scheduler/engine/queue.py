"""Where each pending pod is, and whose turn it is."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from scheduler.cluster.model import Cluster
from scheduler.engine.entry import Entry, Place
from scheduler.engine.heap import Heap
from scheduler.engine.waiting import RECHECK, Waiting
from scheduler.framework.cycle import NoFit
from scheduler.framework.plugin import Change
from scheduler.framework.stopwatch import UNTIMED, Stopwatch

# Is told of each move: the entry, in its new place, and the event that caused it.
MoveObserver = Callable[[Entry, str], None]

FAILURE = "ScheduleAttemptFailure"
# After this many wake-up tests an active pod gets a turn, however many more are ahead of it.
_TESTS_PER_TURN = 32
_BLIND_RETRY_SECONDS = 30.0  # for a plugin that does not say what could change its mind


@dataclass(frozen=True)
class Timing:
    initial_backoff: float = 1.0
    max_backoff: float = 10.0
    sweep: float = 300.0  # an unschedulable pod is tried this often anyway, as a safety net
    stuck_victim: float = 60.0  # how long past its grace period a victim is waited for
    gang_patience: float = 60.0  # how long a gang waits before room is kept for it

    def backoff(self, failures: int) -> float:
        return min(self.initial_backoff * 2.0 ** min(failures - 1, 60), self.max_backoff)


class Queue:
    def __init__(self, cluster: Cluster, timing: Timing, on_move: MoveObserver) -> None:
        self.entries: dict[str, Entry] = {}
        self.waiting = Waiting(cluster)
        self.gate_stopwatch: Callable[[str], Stopwatch] = lambda profile: UNTIMED
        self._cluster, self._timing, self._on_move = cluster, timing, on_move
        self._active = Heap[Entry]()
        self._timers = Heap[Entry]()

    def due_at(self) -> float:
        """When `pop` next has something to do, unless an event comes first."""
        return -inf if self._active else min(self._timers.first_key(inf), self.waiting.due_at())

    def pop(self, now: float) -> Entry | None:
        while self._timers.first_key(inf) <= now:
            entry = self._timers.pop()
            event = "BackoffComplete" if entry.place is Place.BACKOFF else "UnschedulableTimeout"
            self.activate(entry, event, now)
        if woken := self.waiting.woken(now, self._active.first_key(), _TESTS_PER_TURN):
            self.wake(*woken, now)
        if not self._active:
            return None
        entry = self._active.pop()
        self.take(entry)
        return entry

    def take(self, entry: Entry) -> None:
        """Begin an attempt, also out of turn."""
        if entry.place is not Place.IN_FLIGHT:
            self._take_out(entry)
            entry.place = Place.IN_FLIGHT
            entry.attempts += 1

    def activate(self, entry: Entry, event: str, now: float) -> None:
        """Let the pod wait its turn, unless a PreEnqueue plugin gates it."""
        if gate := _gate(entry, self.gate_stopwatch(entry.profile.name)):
            entry.blamed = {gate}
            if entry.place is not Place.GATED:
                self._move(entry, Place.GATED, event)
            # No attempt at its gang includes it now, so none would give up its room.
            if entry.gang and (held := self._cluster.nominated.remove(entry.pod.uid)):
                self.waiting.note(Change.POD_LEFT, event, held.node)
            if entry.profile.plugins[gate].retry_on is None:
                self._timers.put(entry, now + _BLIND_RETRY_SECONDS)
            return
        if entry.first_queued_at is None:
            entry.first_queued_at = now
        if entry.place is not Place.ACTIVE:
            self._move(entry, Place.ACTIVE, event)
        self._active.put(entry, entry.order)

    def wake(self, entry: Entry, event: str, now: float) -> None:
        if entry.not_before > now:
            self._move(entry, Place.BACKOFF, event)
            self._timers.put(entry, entry.not_before)
        else:
            self.activate(entry, event, now)

    def back_off(self, entry: Entry, now: float, at_most_until: float = inf) -> None:
        self._set_back(entry, now)
        entry.not_before = min(entry.not_before, at_most_until)
        self.wake(entry, FAILURE, now)

    def rest(self, entry: Entry, failure: NoFit, now: float, until: float = inf) -> None:
        """Keep a pod that fits nowhere until the cluster changes in its favour."""
        plugins = [entry.profile.plugins.get(name) for name in failure.objectors]
        if None in plugins:  # an extender: no wake-up test can ask it, so keep the retries slow
            self._set_back(entry, now)
        else:
            entry.setbacks = 0
            if not failure.candidates:  # a preemptor keeps its turn, or its room would lie idle
                entry.queued_at = now
        if any(plugin is None or plugin.retry_on is None for plugin in plugins):
            until = min(until, now + _BLIND_RETRY_SECONDS)
        self._move(entry, Place.UNSCHEDULABLE, FAILURE)
        self.waiting.add(entry, failure)
        self._timers.put(entry, min(until, now + self._timing.sweep))

    def plugins_refreshed(self, now: float) -> None:
        self.waiting.note_anything()
        for entry in self.entries.values():
            if entry.place is Place.GATED:
                self.activate(entry, RECHECK, now)

    def remove(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self._take_out(entry)

    def _set_back(self, entry: Entry, now: float) -> None:
        entry.setbacks += 1
        entry.queued_at, entry.not_before = now, now + self._timing.backoff(entry.setbacks)

    def _move(self, entry: Entry, place: Place, event: str) -> None:
        self._take_out(entry)
        entry.place = place
        self._on_move(entry, event)

    def _take_out(self, entry: Entry) -> None:
        self._active.discard(entry)
        self._timers.discard(entry)
        self.waiting.discard(entry)


def _gate(entry: Entry, watch: Stopwatch) -> str | None:
    """The first plugin that holds the pod back, or that cannot tell."""
    for plugin in entry.profile.pre_enqueue:
        try:
            rejection = plugin.pre_enqueue(entry.pod)
        except Exception as error:
            entry.gate_message = str(watch.failed("PreEnqueue", plugin.name, error))
            return plugin.name
        status = "UnschedulableAndUnresolvable" if rejection else "Success"
        watch.plugin(plugin.name, "PreEnqueue", status)
        if rejection:
            entry.gate_message = rejection.message
            watch.point("PreEnqueue")  # upstream calls it a success, gated or not
            return plugin.name
    watch.point("PreEnqueue")
    return None
