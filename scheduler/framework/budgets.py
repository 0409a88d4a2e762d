"""Which evictions the disruption budgets do not allow, for thousands of pods at once."""

from collections import Counter
from itertools import zip_longest

import numpy as np

from scheduler.cluster.columns import Mask, Rows
from scheduler.cluster.indexes import PodQuery
from scheduler.cluster.lineups import Lineup, measured
from scheduler.cluster.model import Cluster
from scheduler.objects.pods import Pod
from scheduler.objects.workloads import PodDisruptionBudget


class _Covers:
    """Numbers the sets of budgets that select a pod, so that lineups can remember each pod's."""

    def __init__(self, cluster: Cluster) -> None:
        self.positions = {key: i for i, key in enumerate(cluster.objects(PodDisruptionBudget))}
        self._cluster = cluster
        self._sets: dict[tuple[int, ...], int] = {(): 0}

    def of(self, pod: Pod) -> tuple[int, ...]:
        budgets = self._cluster.selecting(PodDisruptionBudget, pod)
        return tuple([self.positions[each.key] for each in budgets])

    def charges(self, pods: Lineup) -> tuple[Rows, Rows]:
        """The positions of a pod and of a budget that selects it, in the order of the pods."""
        numbers = measured(pods, self._number).astype(np.intp)
        table = np.array(list(zip_longest(*self._sets, fillvalue=-1)), np.intp)
        budgets = table.reshape(-1, len(self._sets)).T.take(numbers, axis=0)
        return (budgets >= 0).nonzero()[0], budgets[budgets >= 0]

    def _number(self, pod: Pod) -> int:
        # As upstream has it, a pod without labels is charged to no budget.
        return self._sets.setdefault(self.of(pod) if pod.labels else (), len(self._sets))


def overdrawing(cluster: Cluster, pods: Lineup, nodes: Rows) -> Mask:
    """For each pod, whether it overdraws a budget if those before it on its node go too."""
    covers = cluster.budget_memo.get(_Covers, lambda: _Covers(cluster))
    budgets = list(map(cluster.objects(PodDisruptionBudget).__getitem__, covers.positions))
    victims, charged = covers.charges(pods)

    # The API server has already charged for the pods that a budget lists as disrupted.
    listed = [each.status.disrupted_pods for each in budgets]
    doubtful = np.array(list(map(bool, listed)), bool).take(charged).nonzero()[0].tolist()
    paid = [i for i in doubtful if pods[victims[i]].name in listed[charged[i]]]
    victims, charged = np.delete(victims, paid), np.delete(charged, paid)

    accounts = nodes.take(victims) * len(budgets) + charged
    order = accounts.argsort(kind="stable")
    victims, charged, accounts = victims[order], charged[order], accounts[order]
    spent = np.arange(1, len(order) + 1) - accounts.searchsorted(accounts)

    allowed = np.array([each.status.disruptions_allowed for each in budgets], np.int64)
    most = spent.max(initial=0)
    for i, ours in Counter(i for pod in cluster.evicted.values() for i in covers.of(pod)).items():
        if 0 < allowed[i] < ours + most:  # otherwise the costly count cannot change the answer
            allowed[i] -= min(ours, _unseen_losses(cluster, budgets[i]))
    overdrawn = np.zeros(len(pods), bool)
    overdrawn[victims[spent > allowed.take(charged)]] = True
    return overdrawn


def _unseen_losses(cluster: Cluster, budget: PodDisruptionBudget) -> int:
    """How many healthy pods the status still counts, although they are failing or leaving."""
    healthy = sum(
        pod.condition("Ready").status == "True"
        for pod in cluster.pods.find(PodQuery(frozenset([budget.namespace]), budget.selector))
        if not pod.terminating and pod.uid not in cluster.evicted
    )
    return max(budget.status.current_healthy - healthy, 0)
