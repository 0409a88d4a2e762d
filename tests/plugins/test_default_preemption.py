from random import Random

import pytest

from scheduler.engine.offline import finish
from scheduler.framework.cycle import decide
from scheduler.framework.victims import importance
from scheduler.testing import MemoryCluster, make_node, make_pod
from scheduler.testing.memory import decode
from tests.engine.plans import victims


def placed(name, node, cpu, priority=0, year=2020, **more):
    status = {"startTime": f"{year}-01-01T00:00:00Z"}
    return make_pod(name, node=node, cpu=cpu, priority=priority, status=status, **more)


def budget(allowed):
    return {
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "db", "namespace": "default"},
        "spec": {"selector": {"matchLabels": {"app": "db"}}},
        "status": {"disruptionsAllowed": allowed},
    }


DB = {"labels": {"app": "db"}}
FULL_B = placed("pillar", "b", 4, priority=99)


@pytest.mark.parametrize(
    ("objects", "evicted"),
    [
        ([placed("low", "a", 2), placed("mid", "a", 2, 1), FULL_B], {"low"}),
        ([placed("old", "a", 2), placed("new", "a", 2, year=2021), FULL_B], {"new"}),
        ([placed("big", "a", 3, 1), placed("tiny", "a", 1), FULL_B], {"big"}),
        ([placed("mid", "a", 4, 1), placed("low", "b", 4)], {"low"}),
        ([placed("old", "a", 4), placed("new", "b", 4, year=2021)], {"new"}),
        ([placed("db", "a", 4, **DB), placed("mid", "b", 4, 1), budget(0)], {"mid"}),
        ([placed("db", "a", 4, **DB), placed("mid", "b", 4, 1), budget(1)], {"db"}),
        ([placed("db", "a", 4, **DB), FULL_B, budget(0)], {"db"}),
        ([placed("peer", "a", 3, 5), placed("low", "a", 1), FULL_B], set()),
    ],
    ids=[
        "least important",
        "youngest",
        "only those needed",
        "node with the lowest priority",
        "node with the youngest",
        "budget spent",
        "budget left",
        "budget broken as a last resort",
        "no use",
    ],
)
def test_victims(objects, evicted):
    cluster = MemoryCluster(make_node("a"), make_node("b"), *objects)
    assert victims([cluster.attempt(make_pod("p", cpu=2, priority=5))]) == evicted


def test_a_pod_may_decline_to_preempt():
    cluster = MemoryCluster(make_node("a"), placed("low", "a", 4))
    plan = cluster.attempt(make_pod("p", cpu=2, priority=5, preemptionPolicy="Never"))
    assert plan.report.message.endswith("preemption: not eligible due to preemptionPolicy=Never.")
    assert not plan.victims


def test_a_nominated_pods_room_is_kept_from_all_but_higher_priorities():
    low = placed("low", "a", 4)
    cluster = MemoryCluster(make_node("a"), low)
    assert cluster.attempt(make_pod("p", cpu=4, priority=5)).report.nominated == "a"
    cluster.delete(low)
    assert cluster.feasible(make_pod("equal", cpu=1, priority=5)) == set()
    assert cluster.feasible(make_pod("higher", cpu=1, priority=6)) == {"a"}


def by_hand(pods, room, needed):
    """The victims on one node, found one pod at a time."""
    lesser = sorted((pod for pod in pods if pod.priority < 5), key=importance)
    room -= sum(pod.requests["cpu"] for pod in pods if pod.priority >= 5) + needed
    if room < 0:
        return None
    gone = []
    for pod in lesser:
        if pod.requests["cpu"] <= room:
            room -= pod.requests["cpu"]
        else:
            gone.append(pod)
    return gone


@pytest.mark.parametrize("seed", range(3))
def test_a_large_changing_cluster_gives_a_hundred_candidates_least_harmful_first(seed):
    rng = Random(seed)

    def pod(node, slot):
        return placed(f"{node}-{slot}", node, 1, rng.choice([0, 1, 2, 9]), rng.randint(2000, 2020))

    names = [f"n{i}" for i in range(400)]
    cluster = MemoryCluster(*map(make_node, names), *(pod(n, i) for n in names for i in range(4)))
    model = cluster.engine.cluster
    for _ in range(8):
        cluster.apply(*(pod(rng.choice(names), rng.randrange(4)) for _ in range(300)))
        cpu = rng.randint(1, 3)
        preemptor = decode(make_pod("p", cpu=cpu, priority=5))
        found = list(finish(decide(cluster.profile, model, preemptor, rng)).candidates)
        assert len({each.node for each in found}) == len(found) == 100
        for each in found:
            assert each.victims == by_hand(model.pods.on(each.node), 4000, cpu * 1000)
        harm = [
            (v[0].priority, sum(each.priority for each in v), -v[0].status.start_time.year)
            for v in (each.victims for each in found)
        ]
        assert harm == sorted(harm)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_goes_on_until_a_node_breaks_no_budget(seed):
    names = [f"n{i}" for i in range(500)]
    guarded = (placed(f"db-{name}", name, 4, **DB) for name in names[1:])
    free = placed("free", names[0], 4, priority=1)
    cluster = MemoryCluster(*map(make_node, names), *guarded, free, budget(0), seed=seed)
    assert victims([cluster.attempt(make_pod("p", cpu=2, priority=5))]) == {"free"}


def test_a_preemptor_takes_its_room_before_later_pods_have_their_turn():
    low = placed("low", "a", 4)
    cluster = MemoryCluster(make_node("a"), low)
    first, later = (decode(make_pod(name, cpu=4, priority=5)) for name in ("first", "later"))
    engine = cluster.engine
    engine.state.update(first, 1)
    engine.state.update(later, 2)
    assert finish(engine.attempt(engine.pop(3), 3)).victims
    engine.state.delete(decode(low), 4)
    assert engine.pop(5).pod is first
