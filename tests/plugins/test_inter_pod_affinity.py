import pytest

from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import MemoryCluster, make_node, make_pod, make_term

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
