"""`berth simulate --drain` on files."""

import pytest

from scheduler.analysis.budgets import Budgets
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import make_node, make_pod, make_term
from tests.analysis import asking as ask
from tests.analysis.asking import berth, budget, owned, where

NODES = [make_node(name, zone=name, labels={"pool": "old"}) for name in "abc"]
_APART = ask.apart(make_term({"app": "db"}))
QUORUM = [owned(f"db-{name}", "db", node=name, affinity=_APART) for name in "abc"]
_UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def blocked(found):
    return [each["pod"].partition("/")[2] for each in found["drain"]["blocked"]]


def test_pods_move_under_their_own_names_and_daemons_stay(files):
    scratch = [{"name": "tmp", "emptyDir": {}}]
    pods = [owned("web", "web", node="a", volumes=scratch), make_pod("bare", node="a")]
    agent = owned("agent", "agent", "DaemonSet", node="a")
    found = files.simulate([*NODES[:2], *pods, agent], (), "--drain", "a")

    assert where(found) == {"web": "b", "bare": "b"}
    assert found["placed"][0]["from"] == "a"
    assert found["drain"]["unmanaged"] == ["default/bare"]
    assert found["drain"]["localData"] == ["default/web"]


@pytest.mark.parametrize(
    ("target", "nodes"),
    [
        ("a,c", "ac"),
        ("pool", "abc"),
        (f"pool==old,{ZONE}!=b", "ac"),
        (f"{ZONE} in (a, b), !gpu", "ab"),
        (f"{ZONE} notin (a)", "bc"),
    ],
)
def test_nodes_are_named_or_selected(files, target, nodes):
    assert files.simulate(NODES, (), "--drain", target)["drain"]["nodes"] == list(nodes)


@pytest.mark.parametrize("target", ["", "d", "pool=new", "a,d", "pool in (", "a b", "!pool=old"])
def test_a_target_that_matches_nothing_is_an_error(files, target):
    result = berth("simulate", "--cluster", files.write(*NODES), "--drain", target)

    assert result.exit_code == 2
    assert "is no node's name" in result.stderr


def test_rolling_needs_less_room_than_all_at_once(files):
    cluster = [*NODES, *(owned(f"web-{name}", "web", cpu=2, node=name) for name in "abc")]

    assert len(files.simulate(cluster, (), "--drain", "pool")["pending"]) == 3
    assert len(files.simulate(cluster, (), "--drain", "pool", "--surge", 1)["pending"]) == 1
    assert files.simulate(cluster, (), "--drain", "pool", "--rolling")["fits"]


def test_hard_anti_affinity_strands_a_pod_unless_there_is_a_surge_node(files):
    found = files.simulate([*NODES, *QUORUM], (), "--drain", "pool", "--rolling")
    assert len(found["pending"]) == 3
    assert any("repelled by db-b on b" in c["description"] for c in found["pending"][0]["causes"])

    found = files.simulate([*NODES, *QUORUM], (), "--drain", "pool", "--rolling", "--surge", 1)
    assert where(found) == {f"db-{name}": f"{name}-new-1" for name in "abc"}
    assert found["nodes"] == 3


@pytest.mark.parametrize(("key", "fits"), [(HOSTNAME, False), (ZONE, True)])
def test_a_surge_node_has_the_zone_s_volumes_but_not_the_node_s(files, key, fits):
    db = owned("db-0", "db", "StatefulSet", node="a", volumes=ask.mounting("data"))
    cluster = [*NODES, db, *ask.bound("data", key, "a")]

    assert files.simulate(cluster, (), "--drain", "a", "--rolling", "--surge", 1)["fits"] == fits


@pytest.mark.parametrize(
    ("rule", "stuck"),
    [
        ({"minAvailable": 3}, ["db-a", "db-b"]),
        ({"maxUnavailable": 0}, ["db-a", "db-b"]),
        ({"minAvailable": "67%"}, ["db-a", "db-b"]),
        ({"minAvailable": 2}, ["db-b"]),
        ({"maxUnavailable": "10%"}, ["db-b"]),
        ({"minAvailable": 1}, []),
        ({}, ["db-a", "db-b"]),
    ],
)
def test_a_budget_blocks_once_a_replacement_is_stranded(files, rule, stuck):
    found = files.simulate([*NODES, *QUORUM, budget("db", **rule)], (), "--drain", "a,b")

    assert blocked(found) == stuck
    assert not found["fits"]


def test_a_budget_is_paid_back_as_replacements_are_placed(files):
    pods = [owned(f"web-{i}", "web", node="a") for i in range(3)]
    found = files.simulate([*NODES, *pods, budget("web", maxUnavailable=1)], (), "--drain", "a")

    assert (found["fits"], len(found["placed"])) == (True, 3)


def test_a_budget_s_pods_are_not_counted_again_for_each_refusal(files, monkeypatch):
    counts, covered = [], Budgets._covered
    monkeypatch.setattr(Budgets, "_covered", lambda *given: counts.append(1) or covered(*given))
    pods = [owned(f"web-{i}", "web", node="a") for i in range(40)]
    found = files.simulate([*NODES, *pods, budget("web", maxUnavailable=1)], (), "--drain", "a")

    assert (found["fits"], len(found["placed"])) == (True, 40)
    assert len(counts) < 2 * len(pods)


@pytest.mark.parametrize(
    "status",
    [
        {"observedGeneration": 1, "disruptionsAllowed": 0, "desiredHealthy": 3},
        {"conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}]},
    ],
    ids=["scaled up", "its pods' owner has no scale"],
)
def test_a_budget_s_status_overrules_its_spec(files, status):
    rule = budget("db", maxUnavailable=1) | {"status": status}

    assert blocked(files.simulate([*NODES, *QUORUM, rule], (), "--drain", "a")) == ["db-a"]


@pytest.mark.parametrize(("policy", "stuck"), [("IfHealthyBudget", ["web"]), ("AlwaysAllow", [])])
def test_an_unready_pod_follows_its_budget_s_policy(files, policy, stuck):
    rule = budget("web", minAvailable=1, unhealthyPodEvictionPolicy=policy)
    cluster = [*NODES, owned("web", "web", node="a", status=_UNREADY), rule]

    assert blocked(files.simulate(cluster, (), "--drain", "a")) == stuck


def test_two_budgets_on_one_pod_block_it(files):
    everything = budget("all", minAvailable=0, selector={})
    cluster = [*NODES, owned("web", "web", node="a"), budget("web", minAvailable=0), everything]
    result = berth("simulate", "--cluster", files.write(*cluster), "--drain", "a")

    assert result.stdout.startswith("Draining a is blocked: it would hang on a.")
    assert "several budgets" in result.stdout


def test_manifests_are_applied_before_the_drain(files):
    manifests = [ask.workload("Deployment", "web", 1, nodeSelector={ZONE: "a"})]
    manifests.append(budget("web", minAvailable=1))

    assert len(blocked(files.simulate(NODES, manifests, "--drain", "a"))) == 1


def test_a_new_replica_moves_with_its_own_name_and_all_its_fields(files):
    web = ask.workload("StatefulSet", "web", 2, volumes=[{"name": "cache", "emptyDir": {}}])
    found = files.simulate([make_node("a"), make_node("b")], [web], "--drain", "a,b")

    assert sorted(found["drain"]["localData"]) == ["default/web-0", "default/web-1"]


def test_a_budget_that_is_applied_is_counted_afresh(files):
    status = {"observedGeneration": 1, "disruptionsAllowed": 0, "desiredHealthy": 3}
    strict, eased = (budget("db", minAvailable=n) | {"status": status} for n in (3, 2))

    assert not blocked(files.simulate([*NODES, *QUORUM, strict], [eased], "--drain", "a"))


@pytest.mark.parametrize(
    ("keys", "reached"), [(None, {"a2", "b"}), ([ZONE], {"a2"}), ("no driver", set())]
)
def test_a_new_claim_s_volume_reaches_as_far_as_its_driver_says(files, keys, reached):
    drivers = [] if keys == "no driver" else [{"name": "disk.example.com", "topologyKeys": keys}]
    cluster = [make_node("a", zone="a", cpu=64), ask.storage_class("disks")]
    cluster.append(ask.make("storage.k8s.io/v1", "CSINode", "a", spec={"drivers": drivers}))
    templates = {"volumeClaimTemplates": [ask.claim("data", "disks")]}
    db = [ask.workload("StatefulSet", "db", 1, more=templates, cpu=3)]

    for other in ("a2", "b"):
        found = files.simulate([*cluster, make_node(other, zone=other[0])], db, "--drain", "a")
        assert where(found) == ({"db-0": other} if other in reached else {})
        assert (found["placed"] or found["pending"])[0]["from"] == "a"


def test_replicas_that_share_a_new_claim_spread_once_it_is_bound(files):
    drivers = {"drivers": [{"name": "disk.example.com"}]}
    cluster = [*NODES, ask.storage_class("nfs")]
    cluster += [ask.make("storage.k8s.io/v1", "CSINode", name, spec=drivers) for name in "abc"]
    db = ask.workload("Deployment", "db", 3, affinity=_APART, volumes=ask.mounting("shared"))

    assert files.simulate(cluster, [ask.claim("shared", "nfs"), db])["fits"]
