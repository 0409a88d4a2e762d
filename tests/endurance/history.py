"""Judges a run by the API server's records alone: etcd's revisions and the audit log.

It shares no code with Berth's scheduler, and does not know which scheduler ran.
"""

import json
from collections import Counter, defaultdict, deque
from contextlib import aclosing
from datetime import datetime
from itertools import product

from benchmarks.hard_rules import violations

END = "end-of-history"  # the name of the last object of each kind
# Between the creation of these two pods nothing goes wrong, and there is time for any backoff.
CALM_BEGINS, CALM_ENDS = "calm-begins-", "calm-ends-"
GANG, GANG_SIZE = "scheduling.x-k8s.io/pod-group", "berth.scheduler/min-members"

BROKEN_RULE = "binds that over-committed a node or broke a hard rule"
STRANDED = "pods left pending through a calm although they fit"
USURPED = "writes that a replica began after its renew deadline"
LATE = "writes of a deposed leader that landed (the stated window)"
OVERTAKEN = "binds that a new taint overtook (the stated window)"
NEEDLESS = "evictions that helped no more important pod"
SPLIT = "gangs left partly bound through a calm"
FINDINGS = (BROKEN_RULE, STRANDED, USURPED, NEEDLESS, SPLIT)

_KINDS = ("pods", "nodes", "persistentvolumes")
_IN_FLIGHT_SECONDS = 2  # the records' times are whole seconds, so 1 may be no time at all
_RECENT_PODS = 200  # an eviction may land just after its preemptor was bound or deleted


async def revisions(client):
    """Every change in order. The server must have no watch cache, and never have compacted."""
    events = []
    for kind in _KINDS:
        query = {"watch": "true", "resourceVersion": "1"}
        async with aclosing(client.stream(f"/api/v1/{kind}", query, 1800)) as stream:
            async for lines in stream:
                run = [json.loads(line) for line in lines.splitlines()]
                for event in run:
                    del event["object"]["metadata"]["managedFields"]
                events += run
                if any(_name(event["object"]) == END for event in run):
                    break
            else:
                raise RuntimeError(f"the history of {kind} is incomplete")
    return sorted(events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))


class Judge:
    def __init__(self):
        self.seen = Counter({OVERTAKEN: 0, LATE: 0})
        self.findings = defaultdict(list)
        self._nodes, self._volumes, self._placed, self._pending = {}, {}, {}, {}
        self._recent = deque(maxlen=_RECENT_PODS)
        self._evicted, self._bound_members = set(), Counter()
        self._suspects, self._created = set(), {}

    def replay(self, events):
        for event in events:
            item, gone = event["object"], event["type"] == "DELETED"
            if item["kind"] == "Pod":
                self._pod(item, gone)
                continue
            shelf = self._nodes if item["kind"] == "Node" else self._volumes
            if gone:
                del shelf[_name(item)]
                continue
            shelf[_name(item)] = item
            if item["kind"] == "PersistentVolume":  # each one suits only the claim of its name
                item["spec"].setdefault("claimRef", {"namespace": "default", "name": _name(item)})

    def audit(self, entries, renew_deadline):
        """`entries` are the replicas' writes to pods and to the Lease. Call it after `replay`.

        A write under another's Lease may have been held up on its way. It surely began too late
        if its pod did not even exist at the writer's deadline.
        """

        def is_lease(entry):
            return entry["objectRef"]["resource"] == "leases"

        def moment(entry):
            field = "stageTimestamp" if is_lease(entry) else "requestReceivedTimestamp"
            return _seconds(entry[field])

        holder, deadlines = None, defaultdict(float)
        for entry in sorted(entries, key=moment):
            user, target = entry["user"]["username"], entry["objectRef"]
            landed = entry["responseStatus"]["code"] < 300
            if is_lease(entry):
                if landed:
                    self.seen["changes of leader"] += holder not in (None, user)
                    holder, deadlines[user] = user, moment(entry) + renew_deadline
            elif holder not in (None, user):
                if self._created[target["name"]] > deadlines[user]:
                    what = f"{entry['verb']} {target['name']} {target.get('subresource', '')}"
                    self.findings[USURPED].append(f"{entry['stageTimestamp']} {user}: {what}")
                else:
                    self.seen[LATE] += landed

    def _pod(self, pod, gone):
        uid, name = pod["metadata"]["uid"], _name(pod)
        if name.startswith((CALM_BEGINS, CALM_ENDS)):
            self._calm(name.startswith(CALM_ENDS))
        self._created.setdefault(name, _seconds(pod["metadata"]["creationTimestamp"]))
        before = self._pending.pop(uid, None)
        self._placed.pop(uid, None)
        is_over = gone or pod["status"]["phase"] in ("Succeeded", "Failed")
        if not pod["spec"].get("nodeName") and not is_over:
            self._pending[uid] = pod
            return
        if before:
            self._recent.append(before)
        if before and not is_over:
            self._bound(pod)
        if not is_over:
            self._placed[uid] = pod
        if _is_preempted(pod) and uid not in self._evicted:
            self._evicted.add(uid)
            self._preempted(pod)

    def _bound(self, pod):
        self.seen["binds"] += 1
        self._bound_members[_gang(pod)] += 1
        # Room that is being handed out, as Jobs turn over, has not been lying idle.
        busy = f"fits on {pod['spec']['nodeName']}"
        self._suspects = {each for each in self._suspects if each[2] != busy}
        # Binds land in any order, so skew cannot be judged at the moment of each one.
        bind = _unspread(pod), pod["spec"]["nodeName"], self._placed.values()
        if not self._broken(*bind):
            return
        if broken := self._broken(*bind, written=_since(pod, "PodScheduled")):
            revision = pod["metadata"]["resourceVersion"]
            self.findings[BROKEN_RULE].append(f"{_name(pod)} at revision {revision}: {broken[0]}")
        else:
            self.seen[OVERTAKEN] += 1

    def _preempted(self, victim):
        self.seen["evictions"] += 1
        # A victim whose bind was still under way has no node to show.
        nodes = [victim["spec"]["nodeName"]] if "nodeName" in victim["spec"] else self._nodes
        written = _since(victim, "DisruptionTarget")
        for pod, node in product((*self._pending.values(), *self._recent), nodes):
            if _priority(pod) > _priority(victim):
                staying = [each for each in self._on(node) if _priority(each) >= _priority(pod)]
                others = [each for each in staying if _name(each) != _name(pod)]
                if not self._broken(_unspread(pod), node, others, written):
                    return
        self.findings[NEEDLESS].append(_name(victim))

    def _calm(self, ends):
        waiting = [
            pod
            for pod in self._pending.values()
            if not (pod["spec"].get("schedulingGates") or pod["metadata"].get("deletionTimestamp"))
        ]
        suspects = {
            (STRANDED, _name(pod), f"fits on {node}")
            for pod in waiting
            for node in self._nodes
            if not _gang(pod) and self._fits(pod, node)
        }
        for pod in filter(_gang, waiting):
            bound = self._bound_members[_gang(pod)]
            if 0 < bound < int(pod["metadata"]["annotations"][GANG_SIZE]):
                suspects.add((SPLIT, _gang(pod), f"has {bound} members bound"))
        if ends:
            self.seen["pending pods checked in a calm"] += len(waiting)
            lasting = {(kind, name): what for kind, name, what in suspects & self._suspects}
            for (kind, name), what in lasting.items():
                self.findings[kind].append(f"{name} {what}")
        self._suspects = suspects

    def _fits(self, pod, node):
        nominees = [
            _placed_on(other, node)
            for other in self._pending.values()
            if other["status"].get("nominatedNodeName") == node
            and other is not pod
            and _priority(other) >= _priority(pod)
        ]
        return not (
            self._broken(_unspread(pod), node, self._on(node) + nominees)  # the quick test first
            or self._broken(pod, node, [*self._placed.values(), *nominees])
        )

    def _broken(self, pod, node, others, written=None):
        """With the time of a write, it overlooks taints that came while that was on its way."""
        placed = _placed_on(pod, node)
        nodes, volumes = list(self._nodes.values()), list(self._volumes.values())
        if written:
            nodes = [_as_tainted_by(each, written - _IN_FLIGHT_SECONDS) for each in nodes]
        return violations(nodes, [*others, placed], volumes, lambda each: each is placed)

    def _on(self, node):
        return [pod for pod in self._placed.values() if pod["spec"]["nodeName"] == node]


def _unspread(pod):
    return pod | {"spec": pod["spec"] | {"topologySpreadConstraints": []}}


def _placed_on(pod, node):
    return pod | {"spec": pod["spec"] | {"nodeName": node}}


def _as_tainted_by(node, moment):
    taints = [
        taint
        for taint in node["spec"].get("taints", ())
        if "timeAdded" not in taint or _seconds(taint["timeAdded"]) <= moment
    ]
    return node | {"spec": node["spec"] | {"taints": taints}}


def _since(pod, condition):
    for each in pod["status"].get("conditions", ()):
        if each["type"] == condition and each.get("lastTransitionTime"):
            return _seconds(each["lastTransitionTime"])
    return None


def _seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def _name(item):
    return item["metadata"]["name"]


def _priority(pod):
    return pod["spec"].get("priority", 0)


def _gang(pod):
    return pod["metadata"].get("labels", {}).get(GANG)


def _is_preempted(pod):
    conditions = pod["status"].get("conditions", ())
    return any(each.get("reason") == "PreemptionByScheduler" for each in conditions)
