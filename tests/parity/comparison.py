"""Berth's side: it follows a recording, decides each pod itself and compares the answers."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

import numpy as np

from scheduler.cluster.model import Cluster
from scheduler.cluster.nominations import Nomination
from scheduler.config import load_config
from scheduler.engine.offline import finish
from scheduler.framework.cycle import Fit, NoFit, decide
from scheduler.framework.profile import Profile
from scheduler.framework.statuses import PluginError
from scheduler.objects.pods import Pod
from scheduler.testing.memory import decode
from tests.parity.upstream import Answer

# What upstream's DynamicResources plugin adds to the messages of pods that have no use for it.
_NOISE = re.compile(
    r"no new claims to deallocate, | no new claims to deallocate$|(?<=\.) not found$"
)


@dataclass
class Decision:
    step: int  # its place in the journal
    pod: Pod
    profile: Profile
    theirs: Answer
    ours: Fit | NoFit | PluginError
    differences: list[str]


def replay(recording) -> Iterator[Decision]:
    """One model is kept up to date throughout, so that its running counts are tested too."""
    header = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
    config = load_config(json.dumps(header | recording.config).encode(), as_default=True)
    cluster, rng = Cluster(), Random(0)
    for number, step in enumerate(recording.journal):
        item = decode(step.item)
        if step.verb == "decide":
            profile = config.profiles[item.spec.scheduler_name]
            ours = _decide(profile, cluster, item, rng)
            differences = list(_differences(profile, cluster, item, step.answer, ours))
            yield Decision(number, item, profile, step.answer, ours, differences)
        else:
            _apply(cluster, step.verb, item)


def _apply(cluster, verb, item):
    if isinstance(item, Pod):
        cluster.nominated.remove(item.uid)
        if verb == "remove":
            cluster.storage.withdraw(item)
        if not item.node_name:
            if verb == "put" and (node := item.status.nominated_node_name):
                cluster.nominated.put(Nomination(item, node, item.priority))
            return
    if verb == "put":
        cluster.put(item)
    else:
        cluster.remove(item)


def _decide(profile, cluster, pod, rng):
    try:
        return finish(decide(profile, cluster, pod, rng))
    except PluginError as error:
        return error


def _differences(profile, cluster, pod, theirs, ours):
    if isinstance(ours, PluginError):
        yield _differ("outcome", theirs.node or theirs.message, ours)
    elif isinstance(ours, Fit) != bool(theirs.node):
        said = ours.node if isinstance(ours, Fit) else ours.message
        yield _differ("outcome", theirs.node or theirs.message, said)
    elif isinstance(ours, Fit):
        yield from _fit_differences(profile, theirs, ours)
        if theirs.node in {node.name for node in ours.feasible}:
            yield from _volume_differences(profile, cluster, pod, theirs)
    else:
        yield from _failure_differences(pod, theirs, ours)


def _fit_differences(profile, theirs, ours):
    names = [node.name for node in ours.feasible]
    if not profile.score:  # upstream then stops at the first node that fits
        if theirs.node not in names:
            yield _differ("node", theirs.node, names)
        return
    if (feasible := sorted(theirs.totals or [theirs.node])) != sorted(names):
        yield _differ("feasible nodes", feasible, sorted(names))
        return
    if len(names) == 1:
        return
    # A plugin that is skipped and one that gives every node 0 come to the same.
    for plugin in sorted({*ours.scores, *theirs.scores}):
        expected = {name: theirs.scores.get(plugin, {}).get(name, 0) for name in names}
        weighted = ours.scores.get(plugin, 0) * profile.weights.get(plugin, 0)
        actual = dict(zip(names, np.broadcast_to(weighted, len(names)).tolist(), strict=True))
        if expected != actual:
            yield _differ(f"weighted scores of {plugin}", expected, actual)
    expected = {name: theirs.totals[name] for name in names}
    actual = dict(zip(names, ours.totals.tolist(), strict=True))
    if expected != actual:
        yield _differ("total scores", expected, actual)
    elif expected[ours.node] != expected[theirs.node]:
        yield _differ("node", theirs.node, ours.node)


def _volume_differences(profile, cluster, pod, theirs):
    """Reserves on upstream's node, as Berth would on its own."""
    for plugin in profile.reserve:
        if rejection := plugin.reserve(pod, theirs.node, cluster):
            yield _differ("outcome", theirs.node, rejection.message)
    ours = {
        claim: promise.volume.name if promise.volume else ""
        for claim, promises in cluster.storage.promises.items()
        if (promise := promises.get(pod.uid))
    }
    if theirs.volumes != ours:
        yield _differ("volumes for the claims", theirs.volumes, ours)


def _failure_differences(pod, theirs, ours):
    if (message := _NOISE.sub("", theirs.message)) != ours.message:
        yield _differ("message", message, ours.message)
    expected = {node: sorted(victims) for node, victims in sorted(theirs.victims.items())}
    actual = {each.node: sorted(victim.key for victim in each.victims) for each in ours.candidates}
    if expected != actual:
        yield _differ("victims", expected, dict(sorted(actual.items())))
    elif ours.candidates:
        harm = ours.candidates.harm.tolist()
        best = [ours.candidates[rank].node for rank in range(harm.count(harm[0]))]
        if theirs.nominated not in best:
            yield _differ("node to preempt on", theirs.nominated, f"one of {best}")
    elif "preemption: " in message:
        nominated = pod.status.nominated_node_name if ours.keeps_nomination else ""
        if theirs.nominated != nominated:
            yield _differ("nominated node", theirs.nominated, nominated)


def _differ(what, theirs, ours):
    return f"{what}\n  kube-scheduler: {theirs}\n  Berth:          {ours}"
