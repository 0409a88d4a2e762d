"""Keeps the model and the queue in step with the cluster's events."""

from collections.abc import Mapping
from math import inf

from scheduler.cluster.model import Cluster
from scheduler.cluster.node_rules import named_nodes
from scheduler.cluster.nominations import Nomination
from scheduler.engine.entry import Entry, Place
from scheduler.engine.events import action, resource_name
from scheduler.engine.gangs.roster import Roster
from scheduler.engine.queue import MoveObserver, Queue, Timing
from scheduler.framework.plugin import Change
from scheduler.framework.profile import Profile
from scheduler.framework.victims import awaited_victims
from scheduler.objects.gangs import PodGroup, SucceededMember
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod

FORCED = "ForceActivate"
_ROOM_FREED = "AssignedPodDelete"


class State:
    def __init__(
        self, profiles: Mapping[str, Profile], timing: Timing, on_move: MoveObserver
    ) -> None:
        self.cluster = Cluster()
        self.queue = Queue(self.cluster, timing, on_move)
        self.seen: dict[str, Pod] = {}  # every unfinished pod as last reported, by key
        # Pods that count on a node although the watch has yet to show them there.
        self.assumed: dict[str, str] = {}
        self.roster = Roster(self.cluster, self.queue, self.assumed)
        self._profiles = profiles

    def update(self, item: ApiObject, now: float) -> str:
        """Take in a new or changed object. Returns the event's name."""
        self.queue.waiting.note_anything()
        if isinstance(item, Pod):
            return self._update_pod(item, now)
        if isinstance(item, SucceededMember):
            self.roster.add_succeeded(item, now)
            return "AssignedPodUpdate"
        if isinstance(item, Node):
            old: ApiObject | None = self.cluster.nodes.get(item.name)
        else:
            old = self.cluster.objects(type(item)).get(item.key)
        self.cluster.put(item)
        what = action(old, item)
        event = resource_name(item) + (what or "Update")
        if what:
            self._changed(item, event, now)
        return event

    def load(self, pod: Pod) -> None:
        """A quicker `update` for a pod that is on a node, while no pod waits that it could wake."""
        key = pod.key
        if key in self.seen or pod.status.phase in ("Succeeded", "Failed"):
            self.update(pod, 0.0)
            return
        self.seen[key] = pod
        self.cluster.put(pod)
        self.roster.review(pod, 0.0)

    def delete(self, item: ApiObject, now: float) -> str:
        event = f"{resource_name(item)}Delete"
        if isinstance(item, SucceededMember):
            self.roster.remove_succeeded(item, now)
        elif not isinstance(item, Pod):
            self.cluster.remove(item)
            self._changed(item, event, now)
        elif old := self.seen.pop(item.key, None):
            self.queue.remove(old.uid)
            self.nominate(old, "", now)
            self.unplace(old, now)
        return event

    def set_readable(self, kind: type[ApiObject], readable: bool, now: float) -> None:
        """Say whether an optional kind can be listed."""
        if readable == (kind in self.cluster.unreadable):
            self.cluster.unreadable ^= {kind}
            for entry in self.queue.entries.values():
                if entry.place is Place.UNSCHEDULABLE:
                    self.queue.wake(entry, FORCED, now)

    def assume(self, pod: Pod, node: str, now: float) -> None:
        self._place(pod.placed_on(node), now)
        self.assumed[pod.uid] = node
        self.roster.review(pod, now)

    def unplace(self, pod: Pod, now: float) -> None:
        self.assumed.pop(pod.uid, None)
        if placed := self.cluster.pods.by_uid.get(pod.uid):
            self.cluster.remove(placed)
            self._note(Change.POD_LEFT, _ROOM_FREED, placed.node_name, now)
        entry = self.queue.entries.get(pod.uid)
        self.roster.review(entry.pod if entry else pod, now)

    def nominate(self, pod: Pod, node: str, now: float, rank: float | None = None) -> None:
        """Keep room for a pending pod on a node; on none if `node` is empty."""
        old = self.cluster.nominated.remove(pod.uid)
        if not (old or node):
            return
        new = Nomination(pod, node, pod.priority if rank is None else rank)
        if node:
            self.cluster.nominated.put(new)
        if old and (old.node != node or old.rank > new.rank or action(old.pod, pod)):
            self.queue.waiting.note(Change.POD_LEFT, _ROOM_FREED, old.node)

    def wake_nominees(self, node: str, event: str, now: float, *, at_once: bool = True) -> None:
        """Retry the pods nominated to a node: at once, or only if their victims have all gone."""
        for nomination in self.cluster.nominated.on(node):
            entry = self.queue.entries.get(nomination.pod.uid)
            if not entry or entry.place is not Place.UNSCHEDULABLE:
                continue
            # A gang spans many nodes, so it is left to the next batch of wake-ups.
            if at_once or not (entry.short_gang or awaited_victims(self.cluster, entry.pod)):
                self.queue.wake(entry, event, now)

    def _changed(self, item: ApiObject, event: str, now: float) -> None:
        if isinstance(item, Node):
            self._note(Change.NODE, event, item.name, now)
        else:
            self.queue.waiting.note(Change.OTHER, event)
        if isinstance(item, PodGroup):
            self.roster.group_changed(item.key, now)

    def _note(self, change: Change, event: str, node: str, now: float) -> None:
        self.queue.waiting.note(change, event, node)
        if self.cluster.nominated.by_uid:
            self.wake_nominees(node, event, now, at_once=change is Change.NODE)

    def _update_pod(self, pod: Pod, now: float) -> str:
        if pod.status.phase in ("Succeeded", "Failed"):
            if pod.status.phase == "Succeeded":
                self.roster.add_succeeded(pod, now)
            return self.delete(pod, now)
        old = self.seen.get(pod.key)
        if old and (old.uid != pod.uid or (old.node_name and not pod.node_name)):
            self.delete(old, now)  # a new pod under the old name, or a store restored from backup
            old = None
        self.seen[pod.key] = pod

        if pod.node_name:
            uid = pod.uid
            self.assumed.pop(uid, None)
            self.queue.remove(uid)
            if self.cluster.pods.by_uid.get(uid) is not pod:  # a simulation reports what we assumed
                self._place(pod, now)
            self.roster.review(pod, now)
            return "AssignedPodUpdate" if old and old.node_name else "AssignedPodAdd"
        what = action(old, pod)
        event = f"UnschedulablePod{what or 'Update'}"
        if profile := self._profiles.get(pod.spec.scheduler_name):
            self._queue(pod, profile, event if what else None, now)
        else:
            self._keep_room_for(pod, now)
        return event

    def _place(self, pod: Pod, now: float) -> None:
        old = self.cluster.pods.by_uid.get(pod.uid)
        self.cluster.put(pod)
        self.nominate(pod, "", now)
        if what := action(old, pod):
            if old:
                self._note(Change.POD_LEFT, f"AssignedPod{what}", old.node_name, now)
            self._note(Change.POD_CAME, f"AssignedPod{what}", pod.spec.node_name, now)

    def _queue(self, pod: Pod, profile: Profile, event: str | None, now: float) -> None:
        entry = self.queue.entries.get(pod.uid)
        if entry is None:
            entry = self.queue.entries[pod.uid] = Entry(pod, profile, now)
        entry.pod = pod
        if node := self.assumed.get(pod.uid):
            if event:
                self.assume(pod, node, now)
            return
        self.roster.review(pod, now)
        # Once we have written, the status may lag behind what we know.
        ours = self.cluster.nominated.node_of(pod)
        self.nominate(pod, ours if entry.report else pod.status.nominated_node_name, now)
        if event and entry.place is not Place.BACKOFF:
            self.queue.wake(entry, event, now)

    def _keep_room_for(self, pod: Pod, now: float) -> None:
        """For another scheduler's pod, if it is nominated to a node or can go to only one."""
        if pod.terminating or pod.spec.scheduling_gates:
            self.nominate(pod, "", now)
            return
        names = named_nodes(pod) or set()
        if len(names) == 1 and pod.condition("PodScheduled").status != "False":
            # Such as a DaemonSet's pod: whatever its priority, it has nowhere else to go.
            self.nominate(pod, names.pop(), now, rank=inf)
        else:
            self.nominate(pod, pod.status.nominated_node_name, now)
