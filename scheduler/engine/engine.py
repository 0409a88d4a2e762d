"""Takes the next pod through a cycle, applies the outcome to the model, and returns a plan."""

from collections import OrderedDict
from collections.abc import Mapping
from math import inf
from random import Random

from scheduler.engine.entry import Entry, Place
from scheduler.engine.gangs.gang import Gang
from scheduler.engine.gangs.placer import GangPlacer, ready
from scheduler.engine.gangs.room import home
from scheduler.engine.pacing import PAUSING
from scheduler.engine.plans import SCHEDULER_ERROR, Bind, Drop, Plan, Refuse, Report
from scheduler.engine.preemptions import Preemptions
from scheduler.engine.queue import MoveObserver, Timing
from scheduler.engine.state import FORCED, State
from scheduler.framework.cycle import NoFit, decide
from scheduler.framework.extender import Steps
from scheduler.framework.filtering import unavailable
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile
from scheduler.framework.reserving import reserve, unreserve
from scheduler.framework.statuses import PluginError, Rejection
from scheduler.framework.stopwatch import UNTIMED, Stopwatch
from scheduler.objects.pods import Pod


class Engine:
    """Feed events to `state`; call `pop` and `attempt` whenever `due_at` has come.

    No event may be fed while an attempt is paused.
    """

    def __init__(
        self,
        profiles: Mapping[str, Profile],
        timing: Timing | None = None,
        *,
        seed: int | None = None,
        on_move: MoveObserver = lambda entry, event: None,
    ) -> None:
        timing = timing or Timing()
        self.state = State(profiles, timing, on_move)
        self.cluster, self.queue = self.state.cluster, self.state.queue
        self.rng = Random(seed)
        self._preemptions = Preemptions(self.state, timing.stuck_victim)
        self.gangs = GangPlacer(self.state, self._preemptions, self.rng, timing.gang_patience)
        # One attempt decides for a whole gang. The other members' plans are handed out next.
        self._decided: OrderedDict[Entry, Plan] = OrderedDict()

    def due_at(self) -> float:
        return -inf if self._decided else min(self.queue.due_at(), self._preemptions.due_at())

    def pop(self, now: float) -> Entry | None:
        if self._decided:
            return next(iter(self._decided))
        self._preemptions.give_up_on_overdue(now)
        return self.queue.pop(now)

    def postpone(self, entry: Entry, until: float, event: str, now: float) -> bool:
        """Put back a pod that `pop` gave, untried. False if its gang's attempt has decided it."""
        if entry in self._decided:
            return False
        entry.attempts, entry.not_before = entry.attempts - 1, until
        self.queue.wake(entry, event, now)
        return True

    def attempt(self, entry: Entry, now: float, watch: Stopwatch = UNTIMED) -> Steps[Plan]:
        if entry in self._decided:
            return self._hand_out(entry, now, watch)
        if entry.pod.terminating:
            self.queue.remove(entry.pod.uid)
            self.state.nominate(entry.pod, "", now)
            return Drop(entry.pod, entry.profile)
        if gang := entry.short_gang:
            yield from self._attempt_gang(gang, entry, now, watch)
            if entry in self._decided:
                return self._decided.pop(entry)
        elif entry.gang and entry.gang.reason:
            self.gangs.release(entry.gang, now)
        return (yield from self._attempt_pod(entry, now, watch))

    def bind_failed(
        self, plan: Bind, failure: Rejection | Exception, now: float, watch: Stopwatch = UNTIMED
    ) -> Refuse | None:
        """The pod is not bound and no attempt can still land. None if it has left the queue."""
        unreserve(plan.profile, self.cluster, plan.pod, plan.node, watch)
        if plan.pod.uid in self.state.assumed:
            self.state.unplace(plan.pod, now)
        if plan.profile.reserve:  # what was reserved, such as a volume, may suit any node
            self.queue.waiting.note(Change.OTHER, "AssignedPodDelete")
        entry = self.queue.entries.get(plan.pod.uid)
        if entry is None or entry.place is not Place.IN_FLIGHT:
            return None
        if gang := entry.short_gang:
            preface = self.gangs.bind_failed(gang, plan, now)
            # While its room is kept, the last try comes no later than the gang's timeout.
            return self._set_back(entry, failure, now, preface, inf if preface else gang.bind_by)
        return self._set_back(entry, failure, now)

    def eviction_failed(self, plan: Refuse, victim: Pod, now: float, refused: bool = False) -> None:
        """`refused` if the server forbids it, so that trying again at once would be in vain."""
        self._preemptions.failed(plan, victim, now, refused)

    def start_over(self, now: float) -> None:
        """Forget what we meant to write, since another replica may lead or have led."""
        while self._decided:
            _, plan = self._decided.popitem()
            if isinstance(plan, Bind):
                self.bind_failed(plan, PluginError("called off"), now)
            elif isinstance(plan, Refuse):
                self._preemptions.call_off(plan)
        for entry in self.queue.entries.values():
            entry.report = None
            if entry.place is not Place.IN_FLIGHT:
                self.state.nominate(entry.pod, entry.pod.status.nominated_node_name, now)
                self.queue.activate(entry, FORCED, now)

    def _hand_out(self, entry: Entry, now: float, watch: Stopwatch) -> Plan:
        """A plan that was decided earlier, unless events have overtaken it."""
        plan = self._decided.pop(entry)
        if isinstance(plan, Bind) and plan.node not in self.cluster.nodes.rows:
            gone = Rejection(f"node {plan.node} was deleted")
            return self.bind_failed(plan, gone, now, watch) or Drop(plan.pod, plan.profile)
        if isinstance(plan, Refuse) and not self.cluster.nominated.node_of(plan.pod):
            self._preemptions.call_off(plan)
        return plan

    def _attempt_gang(self, gang: Gang, turn: Entry, now: float, watch: Stopwatch) -> Steps[None]:
        try:
            self._decided.update((yield from self.gangs.attempt(gang, turn, now, watch)))
        except Exception as error:
            self.gangs.holding.let_go(gang)
            for entry in ready(gang):
                self.state.nominate(entry.pod, "", now)
                self._decided[entry] = self._set_back(entry, error, now, f"gang {gang.key}: ")

    def _attempt_pod(self, entry: Entry, now: float, watch: Stopwatch) -> Steps[Plan]:
        pod, profile, cluster = entry.pod, entry.profile, self.cluster
        try:
            domain = home(cluster, entry.gang) if entry.gang else None
            within = domain.nodes if domain else None
            outcome = yield from decide(profile, cluster, pod, self.rng, watch, within)
            if isinstance(outcome, NoFit):
                return self._no_fit(entry, outcome, now)
            self.state.assume(pod, outcome.node, now)
        except Exception as error:  # whatever is wrong with this pod, the others go on
            self.state.nominate(pod, "", now)
            return self._set_back(entry, error, now)
        plan = entry.bind_to(outcome.node)
        failure = reserve(profile, cluster, pod, outcome.node, watch)
        return (failure and self.bind_failed(plan, failure, now, watch)) or plan

    def _set_back(
        self,
        entry: Entry,
        failure: Rejection | Exception,
        now: float,
        preface: str = "",
        at_most_until: float = inf,
    ) -> Refuse:
        entry.blamed = frozenset()
        self.queue.back_off(entry, now, at_most_until)
        if isinstance(failure, Rejection):
            message = unavailable(1, f"1 {failure.message}")
            return entry.refuse(Report(failure.reason, preface + message))
        plan = entry.refuse(Report(SCHEDULER_ERROR, preface + (str(failure) or repr(failure))))
        plan.error = failure
        return plan

    def _no_fit(self, entry: Entry, outcome: NoFit, now: float) -> Refuse:
        pod, message, retry_at = entry.pod, outcome.message, inf
        node = self.cluster.nominated.node_of(pod) if outcome.keeps_nomination else ""
        victims: list[Pod] = []
        if outcome.candidates:
            best = outcome.candidates[0]
            node, victims = best.node, self._preemptions.not_yet_evicted(best.victims)
            if victims and now < entry.pace.not_before:
                node, victims, message, retry_at = (
                    "",
                    [],
                    f"{message} {PAUSING}",
                    entry.pace.not_before,
                )
            elif victims:
                entry.pace.note_round(now)
        if node and outcome.candidates:
            self._preemptions.begin(entry, node, victims, now)
        else:
            self.state.nominate(pod, node, now)
            self._preemptions.await_victims(pod, node, now)
        entry.blamed = outcome.blamed
        self.queue.rest(entry, outcome, now, retry_at)
        return entry.refuse(Report(outcome.reason, message, node), victims)
