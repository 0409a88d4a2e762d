"""Why one pod is pending, or why it is where it is."""

import re
from difflib import get_close_matches

import numpy as np

from scheduler.analysis import words
from scheduler.analysis.causes import Diagnosis
from scheduler.analysis.creation import Creator
from scheduler.analysis.documents import Dump, typed
from scheduler.analysis.errors import AnalysisError, Refused
from scheduler.analysis.gaps import gaps
from scheduler.analysis.manifests import Manifests
from scheduler.analysis.results import Explanation, NodeVerdict, Status
from scheduler.analysis.schedulers import scheduler_state
from scheduler.analysis.suggestions import Adviser, Result
from scheduler.analysis.workloads import Identity, identity_of
from scheduler.analysis.world import World
from scheduler.cluster.view import Nodes
from scheduler.framework.cycle import UNSUPPORTED
from scheduler.framework.profile import Profile
from scheduler.framework.scoring import score, weighted_total
from scheduler.framework.victims import awaited_victims
from scheduler.objects.gangs import gang_of
from scheduler.objects.pods import Pod


def explain_existing(world: World, dump: Dump, namespace: str, name: str) -> Explanation:
    key = f"{namespace}/{name}"
    pod = world.state.seen.get(key) or next((p for p in world.backlog if p.key == key), None)
    if pod is None:
        raise AnalysisError(_not_found(world, namespace, name))
    if not pod.node_name:
        return _explain(world, dump, pod, exists=True)
    world.delete(pod)
    unplaced = typed(Pod, world.manifest(pod) | {"status": {}})
    return _explain(world, dump, unplaced, placed_on=pod.node_name)


def explain_new(world: World, dump: Dump, manifests: Manifests, name: str | None) -> Explanation:
    """The first pod of the workload of that name, or of the only one, with its gang."""
    named = [each for each in manifests.workloads if name in (None, each.metadata.name)]
    if len(named) != 1:
        names = words.listed([each.metadata.name for each in manifests.workloads], 8)
        raise AnalysisError(
            f"add `pod NAME` with one of {names}; or try them all with `berth simulate`"
            if names
            else "the file holds no pod or workload"
        )
    (workload,) = named
    manifests.workloads = [
        each
        for each in manifests.workloads
        if each is workload or (workload.gang and each.gang == workload.gang)
    ]
    manifests.apply(world)
    replaced = {each.identity for each in manifests.workloads}
    world.backlog = [each for each in world.backlog if identity_of(each) not in replaced]
    created: dict[Identity, list[Pod]] = {}
    for each in manifests.workloads:
        creator, wanted = Creator(world, each), each.pods(world)
        if each is workload:
            wanted = (wanted if each.gang else wanted[:1]) or [each.replica(0)]
        try:
            created[each.identity] = list(map(creator.create, wanted))
        except Refused as refusal:
            key = f"{each.metadata.namespace}/{wanted[0]['metadata']['name']}"
            verdict = f"The API server would refuse {key}: {refusal}."
            return Explanation(key, "refused", verdict, notes=list(gaps(dump, [])))
    new = {pod.key: pod for pods in created.values() for pod in pods}
    world.backlog = [*(each for each in world.backlog if each.key not in new), *new.values()]
    found = _explain(world, dump, created[workload.identity][0])
    if workload.template["spec"].get("nodeName"):
        found.notes.append(
            "No scheduler sees a pod with a nodeName. It is judged as a node affinity here."
        )
    return found


def _explain(
    world: World, dump: Dump, pod: Pod, *, exists: bool = False, placed_on: str = ""
) -> Explanation:
    name, cluster = pod.spec.scheduler_name, world.cluster
    served, profile = world.policy.serving(name), world.profile(name)
    gang = gang_of(pod) if profile.places_gangs else None
    together = [p for p in world.backlog if gang_of(p) == gang] if gang else [pod]
    _keep_room(world, pod)

    diagnosis = Diagnosis(profile, cluster, pod)
    found = Explanation(pod.key, "placed", "", placed_on or None, policy=served.source)
    found.causes, found.nodes = diagnosis.summary(), _verdicts(profile, pod, diagnosis)
    found.notes = [*served.notes, *world.policy.notes, *gaps(dump, [pod])]
    if gang_of(pod) and not gang:
        found.notes.append("kube-scheduler knows no gangs, so the pod is judged alone.")
    if placed_on:
        found.verdict = _placed_verdict(found)
        return found

    awaited = awaited_victims(cluster, pod)
    nominated = cluster.nominated.node_of(pod)
    adviser = Adviser(world, pod, together)
    result = adviser.run()
    found.node, found.message = result.node or None, result.message or None
    found.status, found.verdict = _verdict(found, pod, result, exists)
    if awaited and not result.node:
        victims = words.listed([each.key for each in awaited])
        found.status, found.node = "preempts", nominated
        found.verdict = f"{pod.key} is nominated to {nominated}, and waits for {victims} to go."
    if found.status != "fits" and result.reason != UNSUPPORTED:
        found.suggestions = adviser.suggest(diagnosis)

    found.scheduler = scheduler_state(dump, world.policy, pod)
    if found.scheduler.state == "absent" and found.status != "gated":
        found.status = "unserved"
        found.verdict = (
            f"Nothing seems to serve the schedulerName {name}. Apart from that: {found.verdict}"
        )
    return found


def _keep_room(world: World, pod: Pod) -> None:
    """For the cluster's pending pods, as the pod's own scheduler would."""
    for other in world.backlog:
        if other.spec.scheduler_name != pod.spec.scheduler_name:
            world.state.update(other, world.now)  # no profile serves it, so it is not queued
        else:
            world.state.nominate(other, other.status.nominated_node_name, world.now)


def _verdicts(profile: Profile, pod: Pod, diagnosis: Diagnosis) -> list[NodeVerdict]:
    everywhere = Nodes(diagnosis.nodes.cluster)
    verdicts = [NodeVerdict(node.name, False, [], [], {}, None) for node in everywhere]
    for cause in diagnosis.causes:
        for row in cause.nodes.nonzero()[0].tolist():
            if cause.reason not in verdicts[row].reasons:
                verdicts[row].reasons.append(cause.reason)
            verdicts[row].details.append(cause.detail(row))
    if len(feasible := everywhere.where(diagnosis.feasible)):
        rows, scores = feasible.rows.tolist(), score(profile, pod, feasible)
        for row, total in zip(rows, weighted_total(profile, scores, len(rows)), strict=True):
            verdicts[row].feasible, verdicts[row].total = True, int(total)
        for plugin, values in scores.items():
            weighted = np.broadcast_to(values * profile.weights[plugin], len(rows)).tolist()
            for row, value in zip(rows, weighted, strict=True):
                verdicts[row].scores[plugin] = int(value)
    return sorted(verdicts, key=lambda each: (len(each.details), -(each.total or 0)))


def _placed_verdict(found: Explanation) -> str:
    own = next((each for each in found.nodes if each.name == found.node), None)
    start = f"{found.pod} is on {found.node}"
    if own is None:
        return f"{start}, which is not among the cluster's nodes."
    if not own.feasible:
        return f"{start}, but could not be placed there today: {'; '.join(own.details)}."
    totals = [each.total or 0 for each in found.nodes if each.feasible]
    better = sum(total > (own.total or 0) for total in totals)
    rank = f"number {better + 1:,}" if better else "the best"
    return f"{start}, which today ranks {rank} of the {words.counted(len(totals), 'node')} it fits."


def _verdict(found: Explanation, pod: Pod, result: Result, exists: bool) -> tuple[Status, str]:
    fitting, nodes = (
        sum(each.feasible for each in found.nodes),
        words.counted(len(found.nodes), "node"),
    )
    fit = f"fits {fitting:,} of {nodes}" if fitting else f"fits none of {nodes}"
    if result.victims:
        victims = words.listed([each.key for each in result.victims])
        return (
            "preempts",
            f"{pod.key} {fit} now, but would go to {result.node} by evicting {victims}.",
        )
    if result.node:
        tense = f"is pending, but {fit}" if exists else fit
        return "fits", f"{pod.key} {tense}, and would go to {result.node}."
    if pod.terminating:
        return "unschedulable", f"{pod.key} is being deleted, so it will not be placed."
    if not result.reason:
        return "gated", f"{pod.key} is held back, {result.message}. It {fit}."
    if result.message.startswith("gang "):
        lack = re.split(r"[:,] 0/\d+ nodes", result.message)[0]
        return "unschedulable", f"{pod.key} waits for its {lack.rstrip('.')}."
    if fitting or not found.nodes:
        return "unschedulable", f"{pod.key} cannot be placed: {result.message}."
    return "unschedulable", f"{pod.key} {fit}."


def _not_found(world: World, namespace: str, name: str) -> str:
    pods = [*world.backlog, *world.state.seen.values()]
    missing = f"there is no pending or running pod {name} in namespace {namespace}"
    if elsewhere := next((pod for pod in pods if pod.metadata.name == name), None):
        return f"{missing}; try -n {elsewhere.namespace}"
    names = [pod.name for pod in pods if pod.metadata.namespace == namespace]
    near = [each for each in names if each.startswith(name)] or get_close_matches(
        name, names[:2000]
    )
    return f"{missing}; did you mean {near[0]}?" if near else missing
