"""What decisions have exercised. Agreement means little if a rule never came into play."""

from scheduler.framework.cycle import NoFit
from tests.parity.profiles import FIT, SCORERS

_SCORES = tuple(f"{plugin} tells nodes apart" for plugin in SCORERS)
_REASONS = (
    "node(s) were unschedulable",
    "node(s) had untolerated taint(s)",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't satisfy plugin(s) [NodeAffinity]",
    "pod affinity terms conflict",
    "node(s) didn't have free ports for the requested pod ports",
    "Too many pods",
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient ephemeral-storage",
    "Insufficient example.com/gpu",
    "Insufficient hugepages-2Mi",
    "Insufficient kubernetes.io/battery",
    "node(s) didn't match pod topology spread constraints,",
    "node(s) didn't match pod topology spread constraints (missing required label)",
    "node(s) didn't match pod affinity rules",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
)

# By kind of decision: pieces of upstream's messages, and what `_events` can name.
EXPECTED = {
    "rules": (*_REASONS, *_SCORES, "default spreading", "the nominated node is taken"),
    "configurations": (
        *_REASONS,
        *_SCORES,
        *(
            "LeastAllocated",
            "MostAllocated",
            "RequestedToCapacityRatio",
            "listed default spreading",
        ),
        "node(s) didn't match scheduler-enforced node affinity",
    ),
    "preemption": (
        "Preemption is not helpful for scheduling",
        "No preemption victims found for incoming pod",
        "not eligible due to preemptionPolicy=Never",
        "not eligible due to a terminating pod on the nominated node",
        *("several victims", "several candidates", "the best candidates tie"),
        *("a budget decides the node", "a start time decides the node", "a budget is broken"),
    ),
    "volumes": (
        '"no-such-claim" not found',
        'persistentvolume "no-such-volume" not found',
        "waiting for ephemeral volume controller",
        "(pod is not owner)",
        "bound to non-existent persistentvolume",
        "is being deleted",
        "pod has unbound immediate PersistentVolumeClaims",
        "node(s) didn't match PersistentVolume's node affinity",
        "node(s) didn't find available persistent volumes to bind",
        "node(s) did not have enough free storage",
        "node(s) had no available disk",
        "node(s) had no available volume zone",
        "node(s) exceed max volume count",
        "ReadWriteOncePod access mode already in-use by another pod",
        *("a volume is matched", "a volume is provisioned", "several candidates"),
    ),
}


def exercised(kind, decision):
    events = set(_events(decision))
    return [each for each in EXPECTED[kind] if each in events or each in decision.theirs.message]


def outcome(decision):
    theirs = decision.theirs
    if theirs.node:
        return "scored" if theirs.totals else "placed unscored"
    return "preempting" if theirs.victims else "refused"


def _events(decision):
    pod, theirs, plugins = decision.pod, decision.theirs, decision.profile.plugins
    varying = {plugin for plugin, scores in theirs.scores.items() if len(set(scores.values())) > 1}
    yield from (f"{plugin} tells nodes apart" for plugin in varying)
    if FIT in varying:
        yield plugins[FIT].args.scoring_strategy.type
    if "PodTopologySpread" in varying and not pod.spec.topology_spread_constraints:
        listed = plugins["PodTopologySpread"].args.default_constraints
        yield "listed default spreading" if listed else "default spreading"
    if theirs.node and theirs.node == pod.status.nominated_node_name:
        yield "the nominated node is taken"
    for volume in theirs.volumes.values():
        yield "a volume is matched" if volume else "a volume is provisioned"
    if isinstance(decision.ours, NoFit) and decision.ours.candidates:
        yield from _preemption_events(decision.ours.candidates)


def _preemption_events(candidates):
    best, *others = candidates.harm.tolist()
    if len(candidates[0].victims) > 1:
        yield "several victims"
    if candidates[0].violations:
        yield "a budget is broken"
    for other in others:
        yield "several candidates"
        if other == best:
            yield "the best candidates tie"
        elif other[:-1] == best[:-1]:
            yield "a start time decides the node"
        elif other[1:] < best[1:]:
            yield "a budget decides the node"
