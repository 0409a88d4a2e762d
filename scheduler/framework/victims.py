"""Which pods matter most, and which evictions hurt least."""

from collections.abc import Sequence
from math import inf
from typing import Any, Self

import numpy as np

from scheduler.cluster.columns import Floats, Rows
from scheduler.cluster.lineups import measured
from scheduler.cluster.model import Cluster
from scheduler.framework.statuses import Candidate
from scheduler.objects.gangs import gang_of
from scheduler.objects.pods import Pod

PREEMPTED = "PreemptionByScheduler"  # the reason on a victim's DisruptionTarget condition


def priority(pod: Pod) -> int:
    return pod.spec.priority


def started(pod: Pod) -> float:
    return pod.status.start_time.timestamp() if pod.status.start_time else inf


def in_gang(pod: Pod) -> bool:
    return gang_of(pod) is not None


def importance(pod: Pod) -> tuple[int, float]:
    """A sort key that puts the most important pod first: highest priority, then oldest."""
    return -priority(pod), started(pod)


def by_importance(pods: Sequence[Pod], *before: Floats | Rows) -> Rows:
    """The order of `importance`, among pods that the keys `before` leave equal."""
    return np.lexsort((measured(pods, started), -measured(pods, priority), *reversed(before)))


class Candidates(Sequence[Candidate]):
    """Ways to make room, the least harmful first. Mostly, only that one is ever spelled out."""

    def __init__(
        self, nodes: Sequence[str], victims: Sequence[Pod], sizes: Rows, violations: Rows
    ) -> None:
        """`victims` are those of one node after another, each node's most important first."""
        self._nodes, self._victims = nodes, victims
        self._sizes, self._violations, self._starts = sizes, violations, sizes.cumsum() - sizes
        owners, priorities = np.arange(len(nodes)).repeat(sizes), measured(victims, priority)
        first = np.where(sizes, self._starts, len(victims))  # without victims, the filler below
        # As upstream ranks them, but for gangs.
        harm = np.array(
            [
                np.where(sizes, violations, -1),
                np.bincount(owners, measured(victims, in_gang), len(nodes)) > 0,
                np.append(priorities, 0).take(first),
                # The offset makes every victim add to the sum, also one with a negative priority.
                np.bincount(owners, priorities + 2**31, len(nodes)),
                sizes,
                -np.append(measured(victims, started), 0).take(first),
            ]
        )
        self._order = np.lexsort(harm[::-1])
        self.harm: Floats = harm.T[self._order]  # for each, the keys that it was sorted by

    @classmethod
    def of(cls, candidates: Sequence[Candidate]) -> Self:
        if isinstance(candidates, cls):
            return candidates
        return cls(
            [each.node for each in candidates],
            [victim for each in candidates for victim in each.victims],
            np.array([len(each.victims) for each in candidates], np.intp),
            np.array([each.violations for each in candidates], np.intp),
        )

    def __len__(self) -> int:
        return len(self._nodes)

    def __getitem__(self, rank: Any) -> Any:
        index = self._order[rank]
        victims = self._victims[self._starts[index] : self._starts[index] + self._sizes[index]]
        return Candidate(self._nodes[index], list(victims), int(self._violations[index]))


def awaited_victims(cluster: Cluster, pod: Pod, node: str = "") -> list[Pod]:
    """The preempted pods that have yet to leave the pod's nominated node, but still may."""
    return [
        other
        for other in cluster.pods.on(node or cluster.nominated.node_of(pod))
        if other.priority < pod.priority
        and other.uid not in cluster.stuck
        and (other.uid in cluster.evicted or _was_preempted(other))
    ]


def _was_preempted(pod: Pod) -> bool:
    target = pod.condition("DisruptionTarget")
    return pod.terminating and (target.status, target.reason) == ("True", PREEMPTED)
