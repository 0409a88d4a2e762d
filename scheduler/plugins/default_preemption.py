from collections import Counter
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from scheduler.cluster.columns import Mask, Rows, all_of
from scheduler.cluster.lineups import Lineup, measured
from scheduler.cluster.view import Nodes, Overlay
from scheduler.framework.budgets import overdrawing
from scheduler.framework.filtering import Search, Verdict, unavailable
from scheduler.framework.plugin import Plugin, PluginArgs
from scheduler.framework.statuses import NoRoom
from scheduler.framework.victims import (
    Candidates,
    awaited_victims,
    by_importance,
    in_gang,
    priority,
)
from scheduler.objects.pods import Pod
from scheduler.objects.workloads import PodDisruptionBudget

NOT_HELPFUL = "Preemption is not helpful for scheduling"
NO_VICTIMS = "No preemption victims found for incoming pod"


class DefaultPreemption(Plugin):
    """Finds the fewest and least important pods whose eviction lets a more important one fit."""

    class Args(PluginArgs, frozen=True):
        min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
        min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

        def __post_init__(self) -> None:
            if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
                raise ValueError("the two minCandidateNodes settings cannot both be 0")

    args: Args

    def post_filter(self, pod: Pod, verdict: Verdict) -> Candidates | NoRoom:
        cluster = verdict.nodes.cluster
        hopeful = verdict.nodes.where(verdict.resolvable())
        if excuse := _ineligible(pod, hopeful):
            return NoRoom(f"preemption: not eligible due to {excuse}.", keeps_nomination=True)
        reasons = Counter({NOT_HELPFUL: len(verdict.nodes) - len(hopeful)})
        if min(cluster.pods.priorities, default=pod.priority) >= pod.priority:
            reasons[NO_VICTIMS] = len(hopeful)
        elif PodDisruptionBudget in cluster.unreadable:
            return NoRoom("preemption: not possible while PodDisruptionBudgets cannot be listed.")
        elif len(hopeful) and (found := self._candidates(verdict.search, hopeful, reasons)):
            return found
        return NoRoom(f"preemption: {unavailable(len(verdict.nodes), reasons)}")

    def _candidates(self, search: Search, nodes: Nodes, reasons: Counter[str]) -> Candidates:
        """Try nodes from a random one on, until there are enough and one is harmless."""
        share = len(nodes) * self.args.min_candidate_nodes_percentage // 100
        wanted = max(share, self.args.min_candidate_nodes_absolute, 1)
        nodes = nodes.at(np.roll(np.arange(len(nodes)), search.rng.randrange(len(nodes))))
        found = None
        step = wanted + wanted // 4  # so that one batch will do although some nodes will not
        for start in range(0, len(nodes), step):
            batch = nodes.at(np.arange(start, min(start + step, len(nodes))))
            lesser = _lesser_pods(search.pod, batch)
            more = lesser.at(_reprieve(search, batch, lesser, reasons))
            more = more._replace(places=more.places + start)
            found = found.followed_by(more) if found else more
            if enough := _first_nodes(found, wanted):
                return _ranked(enough, nodes)
        return _ranked(found, nodes) if found else Candidates.of([])


def _ineligible(pod: Pod, hopeful: Nodes) -> str | None:
    if pod.spec.preemption_policy == "Never":
        return "preemptionPolicy=Never"
    cluster = hopeful.cluster
    if awaited_victims(cluster, pod):
        row = cluster.nodes.rows.get(cluster.nominated.node_of(pod), -1)
        if row in hopeful.rows:
            return "a terminating pod on the nominated node"
    return None


class _Victims(NamedTuple):
    """Pods of many nodes, one node after another."""

    pods: Lineup
    places: Rows  # where each one's node is among the nodes
    protected: Mask  # by a disruption budget

    def at(self, positions: Rows) -> "_Victims":
        return _Victims(self.pods.at(positions), self.places[positions], self.protected[positions])

    def followed_by(self, more: "_Victims") -> "_Victims":
        return _Victims(
            self.pods + more.pods,
            np.append(self.places, more.places),
            np.append(self.protected, more.protected),
        )


def _lesser_pods(pod: Pod, nodes: Nodes) -> _Victims:
    """The pods that each node could lose, in the order in which they are reprieved."""
    cluster = nodes.cluster
    pods, places = cluster.pods.lineup([node.metadata.name for node in nodes])
    eligible = measured(pods, priority) < pod.priority
    if cluster.stuck:
        eligible &= measured(list(pods), lambda each: each.uid in cluster.stuck) == 0
    lesser = _Victims(pods, places, np.zeros(len(pods), bool)).at(eligible.nonzero()[0])
    # Members of gangs are reprieved first: evicting one wastes the work of them all.
    lesser = lesser.at(by_importance(lesser.pods, lesser.places, -measured(lesser.pods, in_gang)))
    if not cluster.objects(PodDisruptionBudget):
        return lesser
    lesser.protected[:] = overdrawing(cluster, lesser.pods, lesser.places)
    return lesser.at(np.lexsort((~lesser.protected, lesser.places)))


def _reprieve(search: Search, nodes: Nodes, lesser: _Victims, reasons: Counter[str]) -> Rows:
    """Imagine all these pods gone, then let them back one by one, on all nodes in lockstep.

    Returns the positions of those that have to go.
    """
    sizes = np.bincount(lesser.places, minlength=len(nodes))
    starts, occupied = sizes.cumsum() - sizes, sizes.nonzero()[0]
    reasons[NO_VICTIMS] += len(nodes) - len(occupied)
    if not len(occupied):
        return occupied
    gone = Overlay(lesser.pods, nodes.rows.take(lesser.places), sign=-1)
    trial = nodes.through(gone)
    emptied = search.check(trial.at(occupied))
    reasons.update(emptied.reasons())
    fitting = occupied[emptied.feasible]

    must_go = np.zeros(len(lesser.pods), bool)
    for turn in range(sizes[fitting].max(initial=0)):
        playing = fitting[sizes[fitting] > turn]
        returning = starts[playing] + turn
        gone.signs[returning] = 0
        in_the_way = returning[~search.check(trial.at(playing)).feasible]
        gone.signs[in_the_way], must_go[in_the_way] = -1, True
    return must_go.nonzero()[0]


def _first_nodes(victims: _Victims, wanted: int) -> _Victims | None:
    """Those of the first `wanted` nodes, or on to the first harmless one. None if too few."""
    places, owners = np.unique(victims.places, return_inverse=True)
    harmful = np.bincount(owners, victims.protected + measured(victims.pods, in_gang)) > 0
    if len(places) < wanted or all_of(harmful):
        return None
    return victims.at((owners <= max(wanted - 1, int(harmful.argmin()))).nonzero()[0])


def _ranked(victims: _Victims, nodes: Nodes) -> Candidates:
    victims = victims.at(by_importance(victims.pods, victims.places))
    places, owners, sizes = np.unique(victims.places, return_inverse=True, return_counts=True)
    violations = np.bincount(owners[victims.protected], minlength=len(places))
    names = [node.metadata.name for node in nodes.at(places)]
    return Candidates(names, victims.pods, sizes, violations)
