"""Whether the scheduler that a pod asks for is there, going by its Lease and its events."""

from datetime import datetime

from scheduler.analysis import words
from scheduler.analysis.documents import Dump
from scheduler.analysis.kinds import Event
from scheduler.analysis.policy import Policy
from scheduler.analysis.results import SchedulerState
from scheduler.framework.routing import DEFAULT_SCHEDULER
from scheduler.objects.leases import Lease
from scheduler.objects.pods import Pod


def scheduler_state(dump: Dump, policy: Policy, pod: Pod) -> SchedulerState:
    name = pod.spec.scheduler_name
    served, leases = policy.serving(name), {each.key: each for each in dump.decoded(Lease)}
    event = _last_event(dump, pod)
    state = SchedulerState(name, served.lease, "unknown", "", event)
    if lease := leases.get(served.lease or ""):
        # The API server renews a Lease of its own, so the newest gives the cluster's time.
        age = max(map(_renewed, leases.values())) - _renewed(lease)
        holder = lease.spec.holder_identity
        if holder and age <= lease.spec.lease_duration_seconds:
            state.state, how = "running", f"is held by {holder}"
        else:
            since = f"was last renewed at {lease.spec.renew_time}" if holder else "has no holder"
            state.state, how = "stopped", f"{since}, so no replica is running"
        state.description = f"Its Lease {lease.key} {how}."
    elif served.lease is None:
        state.description = "It runs without a Lease."
    elif not leases:
        state.description = "No Leases could be read, so it is not known whether it runs."
    elif name == DEFAULT_SCHEDULER or event or pod.condition("PodScheduled").status:
        state.description = f"There is no Lease {served.lease}; it may use another or none."
    else:
        state.state = "absent"
        state.description = f"There is no Lease {served.lease}, and nothing has answered the pod."
        if not served.is_configured:
            known = words.listed(list(dict.fromkeys([DEFAULT_SCHEDULER, *policy.configured()])), 6)
            state.description += f" The schedulers that are known: {known}."
    return state


def _renewed(lease: Lease) -> float:
    try:
        return datetime.fromisoformat(lease.spec.renew_time or "").timestamp()
    except ValueError:
        return 0.0


def _last_event(dump: Dump, pod: Pod) -> str | None:
    about = [
        each
        for each in dump.decoded(Event)
        if (each.namespace, each.involved_object.name) == (pod.namespace, pod.name)
        and each.involved_object.kind == "Pod"
        and each.involved_object.uid in ("", pod.uid)
    ]
    last = max(about, key=lambda each: each.time, default=None)
    return f"{last.time[:19].rstrip('Z')}Z {last.reason}: {last.message}" if last else None
