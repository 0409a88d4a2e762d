"""The arrays that say which evictions a budget forbids, against counting pod by pod."""

from collections import Counter
from random import Random

import pytest

from scheduler.cluster.model import Cluster
from scheduler.framework.budgets import overdrawing
from scheduler.objects.workloads import PodDisruptionBudget
from scheduler.testing import make_pod
from scheduler.testing.memory import decode

NODES = ("a", "b", "c")


def random_pod(rng):
    labels = {key: rng.choice("xy") for key in rng.sample("kl", rng.randint(0, 2))}
    status = {"conditions": [{"type": "Ready", "status": rng.choice(["True", "True", "False"])}]}
    place = {"node": rng.choice(NODES), "namespace": rng.choice("mmn")}
    return decode(make_pod(f"p{rng.randrange(25)}", labels=labels, status=status, **place))


def random_budget(rng):
    rule = {"key": rng.choice("kl"), "operator": rng.choice(["In", "NotIn"]), "values": ["x"]}
    status = {
        "disruptionsAllowed": rng.choice([0, 1, 2, 3, 30]),
        "currentHealthy": rng.randrange(15),
        "disruptedPods": {f"p{rng.randrange(25)}": "" for _ in range(rng.choice([0, 0, 5]))},
    }
    metadata = {"name": f"b{rng.randrange(3)}", "namespace": rng.choice("mmn")}
    parts = {"metadata": metadata, "spec": {"selector": {"matchExpressions": [rule]}}}
    return decode({"kind": "PodDisruptionBudget", "status": status, **parts})


def pod_by_pod(cluster, pods):
    spent, overdrawn = Counter(), set()
    for budget in cluster.objects(PodDisruptionBudget).values():
        near = [each for each in pods if each.namespace == budget.namespace]
        covered = [each for each in near if budget.selector.matches(each.labels)]
        staying = [each for each in covered if each.uid not in cluster.evicted]
        healthy = sum(each.condition("Ready").status == "True" for each in staying)
        unseen = min(len(covered) - len(staying), max(budget.status.current_healthy - healthy, 0))
        for pod in covered:
            if pod.labels and pod.name not in budget.status.disrupted_pods:
                spent[budget.key, pod.node_name] += 1
                if spent[budget.key, pod.node_name] > budget.status.disruptions_allowed - unseen:
                    overdrawn.add(pod.uid)
    return [pod.uid in overdrawn for pod in pods]


@pytest.mark.parametrize("seed", range(10))
def test_they_agree_while_pods_and_budgets_change(seed):
    rng, cluster, answers = Random(seed), Cluster(), set()
    for _ in range(300):
        item = random_budget(rng) if rng.random() < 0.25 else random_pod(rng)
        (cluster.put if rng.random() < 0.85 else cluster.remove)(item)
        if item.uid in cluster.pods.by_uid and (item.uid in cluster.evicted or rng.random() < 0.2):
            cluster.evicted[item.uid] = item
        pods, nodes = cluster.pods.lineup(NODES)
        expected = pod_by_pod(cluster, list(pods))
        assert overdrawing(cluster, pods, nodes).tolist() == expected
        answers |= set(expected)
    assert answers == {False, True}
