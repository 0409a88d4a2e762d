"""Which evictions the API server would allow."""

import re
from collections import Counter
from collections.abc import Callable

from scheduler.analysis import words
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.kinds import Budget
from scheduler.analysis.world import World
from scheduler.cluster.indexes import PodQuery, SelectorIndex
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import compiled


class Budgets:
    """Every pod that finds a node is taken to become ready, unless it was not before."""

    def __init__(self, world: World, is_new: Callable[[Pod], bool]) -> None:
        self._cluster = cluster = world.cluster
        self._budgets = cluster.objects(Budget)
        self._index = SelectorIndex[str]()
        for key, budget in self._budgets.items():
            self._index.add(key, compiled(budget.spec.selector), [budget.namespace])
        waiting = [entry.pod for entry in world.engine.queue.entries.values()]
        unplaced = Counter(key for pod in waiting for key in self._index.matching(pod))
        self._healthy: dict[str, int] = {}
        self._desired = {}
        for key, budget in self._budgets.items():
            pods, status = self._covered(budget), budget.status
            is_judged = (
                status.observed_generation or status.disruptions_allowed or status.conditions
            )
            if is_judged and not any(map(is_new, pods)):
                healthy = sum(map(_is_healthy, pods))
                self._desired[key] = max(
                    status.desired_healthy, healthy - status.disruptions_allowed
                )
            else:  # no controller has counted these pods yet
                self._desired[key] = _desired_by_spec(budget, len(pods) + unplaced[key])

    def recount(self) -> None:
        """Pods have been placed or preempted since the last request."""
        self._healthy.clear()

    def request_eviction(self, pod: Pod) -> tuple[str, str] | None:
        """The budget that forbids it now, and why. If none does, the pod counts as gone."""
        keys = self._index.matching(pod)
        if not keys or pod.status.phase == "Pending":
            return None
        if len(keys) > 1:
            return keys[0], f"a pod with several budgets cannot be evicted: {words.listed(keys)}"
        (key,) = keys
        budget, desired = self._budgets[key], self._desired[key]
        if key not in self._healthy:
            self._healthy[key] = sum(map(_is_healthy, self._covered(budget)))
        healthy = self._healthy[key]
        if healthy > desired:
            self._healthy[key] -= _is_healthy(pod)
            return None
        always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        if not _is_healthy(pod) and (always or healthy >= desired > 0):
            return None
        needs = words.counted(desired, "healthy pod")
        return key, f"budget {key} needs {needs} and has {healthy:,}, so none may go"

    def _covered(self, budget: Budget) -> list[Pod]:
        query = PodQuery(frozenset([budget.namespace]), compiled(budget.spec.selector), True)
        return list(self._cluster.pods.find(query))


def _is_healthy(pod: Pod) -> bool:
    return pod.status.phase != "Pending" and pod.condition("Ready").status in ("True", "")


def _desired_by_spec(budget: Budget, expected: int) -> int:
    def scaled(value: int | str) -> int:
        if isinstance(value, int):
            return value
        if not re.fullmatch(r"[0-9]{1,3}%", value):
            raise AnalysisError(f"budget {budget.key}: expected a number or a share such as 50%")
        return -(-int(value[:-1]) * expected // 100)

    spec = budget.spec
    if spec.max_unavailable is not None:
        return max(expected - scaled(spec.max_unavailable), 0)
    # With neither, the controller allows no disruption.
    return expected if spec.min_available is None else scaled(spec.min_available)
