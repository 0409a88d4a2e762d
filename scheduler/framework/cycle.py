"""One scheduling cycle: from a pod to a node, or to the reasons why there is none.

A cycle only reads the model. Acting on its outcome is the engine's job.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from random import Random

import numpy as np

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.extender import Extender, Steps
from scheduler.framework.filtering import Objection, Search, Verdict, unavailable
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import Scores, score, weighted_total
from scheduler.framework.statuses import UNSCHEDULABLE, Candidate, NoRoom, Refusal, Rejection
from scheduler.framework.stopwatch import UNTIMED, Stopwatch
from scheduler.framework.victims import Candidates, awaited_victims
from scheduler.objects.pods import Pod

UNSUPPORTED = "Unsupported"
_FEWEST_NODES_SCORED = 100
_NO_NODES = Rejection("no nodes available to schedule pods")


@dataclass(slots=True)
class Fit:
    node: str
    verdict: Verdict
    # Empty if only one node was feasible; otherwise a value for each of `feasible`.
    feasible: Nodes
    scores: Scores = field(default_factory=dict)
    totals: Floats | None = None


@dataclass(slots=True)
class NoFit:
    message: str
    reason: str = UNSCHEDULABLE
    verdict: Verdict | None = None  # None if no filter ran
    blamed: set[str] = field(default_factory=set)  # the plugins that the message speaks for
    objectors: set[str] = field(default_factory=set)  # all that stand in the pod's way
    candidates: Sequence[Candidate] = ()  # the least harmful first
    keeps_nomination: bool = False
    rejection: Rejection | None = None  # what ended the cycle before any filter ran


def decide(
    profile: Profile,
    cluster: Cluster,
    pod: Pod,
    rng: Random,
    watch: Stopwatch = UNTIMED,
    within: Nodes | None = None,
) -> Steps[Fit | NoFit]:
    """Choose among all nodes, or `within` some. Raises PluginError if a plugin fails."""
    if feature := lacking_feature(pod):
        return NoFit(f"Berth does not support {feature}: use another scheduler", UNSUPPORTED)
    if not cluster.nodes.objects:
        return NoFit(_NO_NODES.message, rejection=_NO_NODES)
    search = Search(profile, cluster, pod, rng, watch)
    if rejection := search.rejection:
        message = unavailable(len(cluster.nodes), rejection.message)
        names = search.objectors
        return NoFit(message, rejection.reason, blamed=names, objectors=names, rejection=rejection)

    extenders = [each for each in profile.extenders if each.is_interested(pod)]
    nominated = cluster.nodes.rows.get(cluster.nominated.node_of(pod))
    searches = [Nodes(cluster) if within is None else within]
    if nominated is not None and (within is None or nominated in within.rows):
        searches.insert(0, Nodes(cluster, np.array([nominated], np.intp)))
    for nodes in searches:
        verdict = search.check(nodes, watch)
        watch.point("Filter")
        feasible = _sample(profile, verdict, bool(extenders), rng)
        for extender in extenders:
            feasible = yield from _filter_by(extender, pod, feasible, verdict)
        if size := len(feasible):
            break
    else:
        return (yield from _post_filter(profile, pod, verdict, extenders, watch))
    if size == 1:
        return Fit(feasible[0].name, verdict, feasible)

    scores = score(profile, pod, feasible, watch)
    totals = weighted_total(profile, scores, size)
    for extender in extenders:
        if (extra := (yield from extender.prioritize(pod, feasible))) is not None:
            totals += extra
    best = (totals == totals.item(totals.argmax())).nonzero()[0]
    chosen = feasible[best.item(rng.randrange(len(best)))]
    return Fit(chosen.metadata.name, verdict, feasible, scores, totals)


def has_prospects(profile: Profile, search: Search, nodes: Nodes) -> bool:
    """A cheap look at whether a cycle could place the pod on one of the nodes, or make room."""
    pod = search.pod
    if search.rejection or lacking_feature(pod) or not len(nodes):
        return False
    verdict = search.check(nodes)
    if verdict.feasible.any():
        return True
    if awaited_victims(nodes.cluster, pod):
        return False
    return not isinstance(_propose_evictions(profile, pod, verdict), NoRoom)


def lacking_feature(pod: Pod) -> str | None:
    """What the pod needs that Berth does not have."""
    spec = pod.spec
    if spec.resource_claims:
        return "spec.resourceClaims (dynamic resource allocation)"
    if spec.workload_ref is not None:
        return "spec.workloadRef"
    if spec.scheduling_group is not None:
        return "spec.schedulingGroup"
    return None


def _sample(profile: Profile, verdict: Verdict, for_extenders: bool, rng: Random) -> Nodes:
    """The feasible nodes; only upstream's share of them if so configured, or for an extender."""
    feasible, percent = verdict.nodes.where(verdict.feasible), profile.percentage_of_nodes_to_score
    if percent is None and not for_extenders:
        return feasible
    total = len(verdict.nodes)
    limit = max(_FEWEST_NODES_SCORED, total * (percent or max(5, 50 - total // 125)) // 100)
    if len(feasible) <= limit:
        return feasible
    # Evenly spaced from a random start, since the nodes of one zone or pool are often adjacent.
    spaced = np.arange(limit) * len(feasible) // limit
    return feasible.at((spaced + rng.randrange(len(feasible))) % len(feasible))


def _filter_by(extender: Extender, pod: Pod, feasible: Nodes, verdict: Verdict) -> Steps[Nodes]:
    refusals = (yield from extender.filter(pod, feasible)) if len(feasible) else []
    if not refusals:
        return feasible
    widened = []
    for each in refusals:
        refused = np.isin(verdict.nodes.rows, feasible.rows[each.nodes])
        widened.append(Refusal(refused, each.reason, each.unresolvable))
    verdict.add(Objection(extender.name, widened))
    return feasible.where(~np.any([each.nodes for each in refusals], axis=0))


def _post_filter(
    profile: Profile, pod: Pod, verdict: Verdict, extenders: list[Extender], watch: Stopwatch
) -> Steps[NoFit]:
    blamed = {plugin for plugin, _ in verdict.blame()}
    message = unavailable(len(verdict.nodes), verdict.reasons())
    outcome = NoFit(message, verdict.reason(), verdict, blamed, verdict.search.objectors)
    proposal = _propose_evictions(profile, pod, verdict, watch)
    if not isinstance(proposal, NoRoom):
        for extender in extenders:
            if proposal:
                proposal = yield from extender.preempt(pod, proposal, verdict.nodes.cluster)
        if proposal:
            outcome.candidates = Candidates.of(proposal)
            return outcome
        proposal = NoRoom("preemption: no candidate node for preemption")
    outcome.message = f"{message} {proposal.message}".rstrip()
    outcome.keeps_nomination = proposal.keeps_nomination
    return outcome


def _propose_evictions(
    profile: Profile, pod: Pod, verdict: Verdict, watch: Stopwatch = UNTIMED
) -> Sequence[Candidate] | NoRoom:
    """The candidates of the first PostFilter that has any, or what they all had to say."""
    failures = []
    for plugin in profile.post_filter:
        try:
            answer = plugin.post_filter(pod, verdict)
        except Exception as error:
            raise watch.failed("PostFilter", plugin.name, error) from error
        if isinstance(answer, NoRoom):
            failures.append(answer)
        elif answer:
            watch.plugin(plugin.name, "PostFilter")
            watch.point("PostFilter")
            return answer
        watch.plugin(plugin.name, "PostFilter", UNSCHEDULABLE)
    watch.point("PostFilter", UNSCHEDULABLE)
    message = ", ".join(each.message for each in failures)
    return NoRoom(message, any(each.keeps_nomination for each in failures))
