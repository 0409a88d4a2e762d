from random import Random

import pytest

from scheduler.cluster.view import Nodes
from scheduler.objects.affinity import Pull
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import MemoryCluster, make_node, make_pod, make_term
from scheduler.testing.memory import decode

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
DB, WEB = {"app": "db"}, {"app": "web"}


def ruled(kind, *terms, name="p", rule=REQUIRED, **more):
    return make_pod(name, affinity={kind: {rule: terms}}, **more)


@pytest.fixture
def cluster():
    nodes = [make_node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
    return MemoryCluster(*nodes, make_node("zoneless"), make_pod("db", node="a1", labels=DB))


@pytest.mark.parametrize(
    ("pod", "feasible"),
    [
        (ruled("podAffinity", make_term(DB)), {"a1"}),
        (ruled("podAffinity", make_term(DB, ZONE)), {"a1", "a2"}),
        (ruled("podAffinity", make_term(WEB, ZONE)), set()),
        (ruled("podAffinity", make_term(WEB, ZONE), labels=WEB), {"a1", "a2", "b1"}),
        (ruled("podAffinity", make_term(DB), make_term(WEB)), set()),
        (ruled("podAffinity", make_term(DB), namespace="other"), set()),
        (ruled("podAffinity", make_term(DB, namespaceSelector={}), namespace="other"), {"a1"}),
        (ruled("podAntiAffinity", make_term(DB, ZONE)), {"b1", "zoneless"}),
        (ruled("podAntiAffinity", {"topologyKey": ZONE}), {"a1", "a2", "b1", "zoneless"}),
    ],
)
def test_required_terms(cluster, pod, feasible):
    assert cluster.feasible(pod) == feasible


def test_a_placed_pod_repels(cluster):
    cluster.apply(ruled("podAntiAffinity", make_term(WEB, ZONE), name="loner", node="a2"))
    assert cluster.feasible(make_pod("p", labels=WEB)) == {"b1", "zoneless"}


def test_scores_add_up_both_sides_terms(cluster):
    cluster.apply(ruled("podAffinity", make_term(WEB), name="fan", node="a2"))
    terms = [{"weight": 3, "podAffinityTerm": make_term(DB, ZONE)}]
    pod = ruled("podAntiAffinity", *terms, rule=PREFERRED, labels=WEB)
    assert cluster.scores(pod, "InterPodAffinity") == {
        "a1": 0,
        "a2": 33,
        "b1": 100,
        "zoneless": 100,
    }


@pytest.mark.parametrize("holders", [1, 20], ids=["a term each", "shared terms"])
def test_many_different_terms_repel_together(holders):
    def tenant(name, **more):
        term = make_term({}, HOSTNAME)
        term["labelSelector"] = {
            "matchExpressions": [{"key": "tenant", "operator": "NotIn", "values": [name]}]
        }
        rules = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        return {"labels": {"tenant": name}, "affinity": rules, **more}

    names = [f"n{i}" for i in range(6)]
    pods = [make_pod(f"{n}-{i}", **tenant(n, node=n)) for n in names[1:] for i in range(holders)]
    cluster = MemoryCluster(
        *map(make_node, names), *pods, make_pod("x", **tenant("x", node="gone"))
    )
    assert cluster.feasible(make_pod("p", labels={"tenant": "n3"})) == {"n0", "n3"}


def _excluding_term(rng):
    def requirement():
        operator = rng.choice(["NotIn", "NotIn", "NotIn", "Exists", "DoesNotExist", "In"])
        values = rng.sample("xyz", rng.randint(1, 2)) if operator.endswith("In") else []
        return {"key": rng.choice("kl"), "operator": operator, "values": values}

    expressions = [requirement() for _ in range(rng.randint(1, 3))]
    return make_term({}, labelSelector={"matchExpressions": expressions})


@pytest.mark.parametrize("seed", range(10))
def test_the_pieces_of_terms_that_only_exclude_add_up_to_those_terms(seed):
    rng, names = Random(seed), [f"n{n}" for n in range(12)]
    cluster, holders = MemoryCluster(*map(make_node, names)), {}
    model = cluster.engine.cluster
    for _ in range(100):
        terms = [_excluding_term(rng) for _ in range(rng.randint(1, 3))]
        weighted = [{"weight": rng.randint(1, 3), "podAffinityTerm": each} for each in terms]
        node, name = rng.choice(names), f"h{rng.randrange(30)}"
        nominated = {"schedulerName": "other", "status": {"nominatedNodeName": node}}
        holder = rng.choice(
            [
                ruled("podAntiAffinity", *terms, name=name, node=node),
                ruled("podAntiAffinity", *terms, name=name, **nominated),
                ruled("podAntiAffinity", *weighted, rule=PREFERRED, name=name, node=node),
                ruled("podAffinity", *weighted, rule=PREFERRED, name=name, node=node),
            ]
        )
        cluster.delete(holder)
        cluster.apply(holder)
        holders[name] = node, decode(holder).terms

        labels = {key: rng.choice("xyz") for key in rng.sample("kl", rng.randint(0, 2))}
        pod, credit, free = make_pod("p", labels=labels), dict.fromkeys(names, 0), set(names)
        for node, held in holders.values():
            for term in (each for each in held if each.selector.matches(labels)):
                if term.pull is Pull.FORBIDS:
                    free.discard(node)
                else:
                    credit[node] += term.weight
        assert cluster.feasible(pod) == free
        found = Nodes(model).terms_about(decode(pod), forbidding=False)
        assert list(model.pods.holding({t: t.weight for t in found})) == list(credit.values())
