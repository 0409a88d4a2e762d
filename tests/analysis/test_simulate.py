"""`berth simulate` on files: workloads, capacity and comparisons."""

from collections import Counter

import pytest

from scheduler.objects.gangs import GANG_LABEL, MIN_MEMBERS
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import make_node, make_pod, make_term
from tests.analysis import asking as ask
from tests.analysis.asking import HEADER, berth, make, owned, taint, where, workload

NODES = [make_node("a", zone="a"), make_node("b", zone="b")]


def test_what_does_not_fit_is_pending_with_its_scheduler_s_message(files):
    found = files.simulate(NODES, [workload("Deployment", "web", 3, cpu=3)])

    assert sorted(where(found).values()) == ["a", "b"]
    (pending,) = found["pending"]
    assert pending["message"].startswith("0/2 nodes are available: 2 Insufficient cpu.")
    assert pending["causes"][0]["description"] == "needs 3 CPU, the most free is 1 on a"
    assert found["utilisation"][0]["after"] == 6000


@pytest.mark.parametrize(
    ("manifest", "count"),
    [
        (make_pod("x"), 1),
        (workload("Deployment", "x"), 1),
        (workload("Deployment", "x", 0), 0),
        (workload("ReplicaSet", "x", 3), 3),
        (workload("StatefulSet", "x", 3), 3),
        (workload("DaemonSet", "x"), 2),
        (workload("DaemonSet", "x", nodeSelector={ZONE: "a"}), 1),
        (workload("Job", "x", 5, more={"completions": 4}), 4),
        (workload("Job", "x", 5, more={"suspend": True}), 0),
    ],
)
def test_each_controller_makes_its_number_of_pods(files, manifest, count):
    assert len(files.simulate(NODES, [manifest])["placed"]) == count


def test_replicas_are_spread_by_default_as_their_owner_exists(files):
    nodes = [make_node("a", cpu=64, memory="256Gi"), make_node("b", cpu=2)]
    found = files.simulate(nodes, [workload("Deployment", "web", 2, cpu="200m")])

    assert sorted(where(found).values()) == ["a", "b"]


def test_a_daemon_set_skips_tainted_nodes_but_not_cordoned_or_full_ones(files):
    nodes = [make_node("t", taints=[taint("t")]), make_node("c", unschedulable=True)]
    found = files.simulate([*nodes, make_node("f", cpu=1)], [workload("DaemonSet", "d", cpu=2)])

    assert where(found) == {"d-c": "c"}
    assert [each["pod"] for each in found["pending"]] == ["default/d-f"]


def test_a_pod_waits_for_a_peer_that_comes_later_in_the_file(files):
    web = make_pod("web", affinity=ask.beside(make_term({"app": "db"})))
    placed = where(files.simulate(NODES, [web, make_pod("db", labels={"app": "db"})]))

    assert placed["web"] == placed["db"]


def test_a_pod_that_names_its_node_must_fit_there(files):
    found = files.simulate(NODES, [make_pod(name, cpu=3, node="b") for name in "xy"])

    assert (where(found), len(found["pending"])) == ({"x": "b"}, 1)


def test_claim_templates_take_each_volume_once(files):
    local = ask.storage_class("local", provisioner="kubernetes.io/no-provisioner")
    cluster = [*NODES, local, ask.volume("only", HOSTNAME, "b", "local")]
    templates = {"volumeClaimTemplates": [ask.claim("data", "local")]}
    found = files.simulate(cluster, [workload("StatefulSet", "db", 2, more=templates)])

    assert where(found) == {"db-0": "b"}
    assert "didn't find available persistent volumes" in found["pending"][0]["message"]


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
@pytest.mark.parametrize("prefix", ["storageclass", "storageclass.beta"])
def test_new_claims_get_the_default_class_and_its_zones(files, mode, prefix):
    default = {"annotations": {f"{prefix}.kubernetes.io/is-default-class": "true"}}
    zones = [{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]
    disks = ask.storage_class("disks", mode, metadata=default, allowedTopologies=zones)
    scratch = {"name": "s", "ephemeral": {"volumeClaimTemplate": {"spec": ask.claim("")["spec"]}}}
    pods = [make_pod("x", volumes=ask.mounting("data")), make_pod("y", volumes=[scratch])]

    assert where(files.simulate([*NODES, disks], [*pods, ask.claim("data")])) == {
        "x": "b",
        "y": "b",
    }


@pytest.mark.parametrize(
    ("years", "zone"), [((2020, 2021), "b"), ((2021, 2020), "a"), ((2020, 2020), "a")]
)
def test_the_newest_of_several_default_classes_counts(files, years, zone):
    def default_for(name, year):
        metadata = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
        metadata["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
        zones = [{"matchLabelExpressions": [{"key": ZONE, "values": [name]}]}]
        return ask.storage_class(name, "Immediate", metadata=metadata, allowedTopologies=zones)

    cluster = [*NODES, default_for("b", years[1]), default_for("a", years[0])]
    pod = make_pod("x", volumes=ask.mounting("data"))
    assert where(files.simulate(cluster, [pod, ask.claim("data")])) == {"x": zone}


def test_the_search_for_nodes_says_when_it_ends_at_its_limit(files, monkeypatch):
    monkeypatch.setattr("scheduler.analysis.growth.MOST_NODES_ADDED", 3)
    for cpu, added in [(4, 3), (5, 0)]:
        found = files.simulate(NODES, [workload("Job", "j", 9, cpu=cpu)], "--add-nodes-like", "a")
        assert (len(found["nodesAdded"]), found["moreNodesMayHelp"]) == (added, cpu == 4)


def test_an_immediate_claim_takes_a_free_volume_or_stays_unbound(files):
    cluster = [*NODES, ask.volume("only", ZONE, "b")]
    pods = [make_pod(name, volumes=ask.mounting(name)) for name in "xy"]
    found = files.simulate(cluster, [ask.claim("x"), ask.claim("y"), *pods])

    assert where(found) == {"x": "b"}
    assert "unbound immediate" in found["pending"][0]["message"]


def test_a_workload_that_runs_already_is_replaced_not_doubled(files):
    labels = {"pod-template-hash": "abc"}
    running = [owned(f"web-abc-{n}", "web-abc", cpu=3, node=n, labels=labels) for n in "ab"]
    found = files.simulate([*NODES, *running], [workload("Deployment", "web", cpu=4)])

    assert sorted(where(found).values()) == ["a", "b"]
    assert "Their 2 pods made way" in found["notes"][0]


def test_kubectl_get_all_counts_each_pod_once(files):
    labels = {"pod-template-hash": "abc"}
    replica_set = workload("ReplicaSet", "web-abc", 1)
    replica_set["metadata"] = owned("web-abc", "web", "Deployment")["metadata"]
    listed = [workload("Deployment", "web", 1), replica_set, owned("p", "web-abc", labels=labels)]

    assert len(files.simulate(NODES, listed)["placed"]) == 1


def test_the_cluster_s_pending_pods_go_first_or_are_the_question(files):
    cluster = [make_node("a"), make_pod("early", cpu=3), make_pod("hopeless", cpu=9)]

    found = files.simulate(cluster, [make_pod("x", cpu=2), make_pod("y", cpu=1)])
    assert (where(found), [each["pod"] for each in found["pending"]]) == ({"y": "a"}, ["default/x"])
    found = files.simulate(cluster)
    assert (where(found), len(found["pending"])) == ({"early": "a"}, 1)


def test_a_victim_must_find_room_too(files):
    gold = make("scheduling.k8s.io/v1", "PriorityClass", "gold", value=10)
    vip = make_pod("vip", cpu=4, priorityClassName="gold", nodeSelector={ZONE: "a"})
    low = owned("low", "low", cpu=1, node="a")

    found = files.simulate([*NODES, low], [gold, vip])
    assert found["evicted"] == [
        {"pod": "default/low", "node": "a", "by": "default/vip", "movedTo": "b"}
    ]
    found = files.simulate([NODES[0], low], [gold, vip])
    assert [each["pod"] for each in found["pending"]] == ["default/low"]


def test_a_gang_is_placed_whole_or_not_at_all(files):
    def job(size):
        members = {"labels": {GANG_LABEL: "g"}, "annotations": {MIN_MEMBERS: str(size)}}
        return [workload("Job", "train", size, cpu=4, **members)]

    assert len(files.simulate(NODES, job(2))["placed"]) == 2
    found = files.simulate(NODES, job(5))
    assert not found["placed"]
    assert all("gang default/g: 2 of 5 fit" in each["message"] for each in found["pending"])
    assert len(files.simulate(NODES, job(5), "--add-nodes-like", "a")["nodesAdded"]) == 3


def test_the_seed_repeats_a_run(files):
    nodes, pods = [make_node(f"n{i}") for i in range(30)], [workload("Job", "j", 10, cpu=1)]
    first, again, other = (files.simulate(nodes, pods, "--seed", seed) for seed in (1, 1, 2))

    assert where(first) == where(again) != where(other)


def test_headroom_is_counted_for_each_workload_by_itself_without_evictions(files):
    cluster = [*NODES, make_pod("low", cpu=1, node="a", priority=-1)]
    lonely = workload("Deployment", "db", 1, affinity=ask.apart(make_term({"app": "db"})))
    found = files.simulate(cluster, [workload("Deployment", "web", 2, cpu=1), lonely], "--headroom")

    assert [each["more"] for each in found["headroom"]] == [5, 1]
    assert found["headroom"][0]["message"] == "0/2 nodes are available: 2 Insufficient cpu."
    assert len(found["placed"]) == 3


def test_new_nodes_carry_the_model_s_daemons(files):
    cluster = [NODES[0], owned("agent", "agent", "DaemonSet", cpu=1, node="a")]
    found = files.simulate(cluster, [workload("Job", "j", 10, cpu=1)], "--add-nodes-like", "a")

    assert found["fits"]
    assert found["nodesAdded"] == ["a-new-1", "a-new-2", "a-new-3"]
    assert max(Counter(where(found).values()).values()) == 3


def test_no_nodes_are_added_in_vain(files):
    pods = [make_pod("huge", cpu=99), make_pod("large", cpu=8)]
    model = files.write(make_node("m", cpu=8))
    found = files.simulate(NODES, pods, "--add-nodes-like", model)

    assert (found["nodesAdded"], where(found)) == (["m-new-1"], {"large": "m-new-1"})
    assert files.simulate(NODES, [make_pod("x")], "--add-nodes-like", "a")["nodesAdded"] == []


def test_a_spread_over_zones_needs_a_model_in_each(files):
    rule = make_term({"app": "web"}, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")
    web = [workload("Deployment", "web", 6, cpu=4, topologySpreadConstraints=[rule])]

    assert not files.simulate(NODES, web, "--add-nodes-like", "a")["fits"]
    found = files.simulate(NODES, web, "--add-nodes-like", "a", "--add-nodes-like", "b")
    assert (found["fits"], len(found["nodesAdded"])) == (True, 4)


def test_each_side_of_a_comparison_equals_a_run_of_its_own(files):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = files.write(HEADER | {"profiles": [{"pluginConfig": [packing]}]})
    cluster = [*(make_node(f"n{i}") for i in range(6)), make_pod("early", cpu=1, memory="4Gi")]
    job = [workload("Job", "j", 7, cpu=1, memory="4Gi")]

    both = files.simulate(cluster, job, "--compare", config)
    assert (both["nodesUsed"], both["compared"]["nodesUsed"]) == (6, 2)
    assert both["placed"] == files.simulate(cluster, job)["placed"]
    assert both["compared"]["placed"] == files.simulate(cluster, job, "--config", config)["placed"]
    arguments = ["--cluster", files.write(*cluster), "-f", files.write(*job), "--compare", config]
    assert "Nodes in use 6 2" in " ".join(berth("simulate", *arguments).stdout.split())


def test_a_compared_policy_decides_even_if_no_pod_asks_for_it(files):
    pods, config = [make_pod("x", schedulerName="default-scheduler")], files.write(HEADER)
    found = files.simulate(NODES, pods, "--compare", config)

    assert found["policies"] == {"default-scheduler": "kube-scheduler's defaults"}
    assert found["compared"]["policies"] == {"default-scheduler": f"profile berth of {config}"}
    found = files.simulate(NODES, pods, "--config", config, "--scheduler-name", "berth")
    assert found["policies"] == {"berth": str(config)}


def test_a_labelled_namespace_routes_new_pods_to_berth(files):
    routed = make(
        "v1", "Namespace", "default", metadata={"labels": {"berth.scheduler/name": "berth"}}
    )
    pods, flags = (
        [make_pod("x", schedulerName="default-scheduler")],
        ["--config", files.write(HEADER)],
    )

    assert list(files.simulate([*NODES, routed], pods, *flags)["policies"]) == ["berth"]
    assert list(files.simulate(NODES, pods, *flags)["policies"]) == ["default-scheduler"]


def test_the_text_fits_a_screen(files):
    nodes = [make_node(f"n{i}") for i in range(200)]
    workloads = [workload("Deployment", f"w{i}", 20, cpu=1 + i % 5) for i in range(30)]
    result = berth("simulate", "--cluster", files.write(*nodes), "-f", files.write(*workloads))
    lines = result.stdout.splitlines()

    assert result.exit_code == 1
    assert lines[0].endswith("of 600 pods would stay pending.")
    assert len(lines) <= 24
    assert result.stdout.isascii()


def test_replicas_keep_their_own_labels_and_claims(files):
    own_index = make_term({"app": "j"}, matchLabelKeys=["batch.kubernetes.io/job-completion-index"])
    indexed = {"completionMode": "Indexed", "completions": 3}
    job = workload("Job", "j", 3, more=indexed, affinity=ask.apart(own_index))
    assert files.simulate(NODES, [job])["fits"]

    db, second = workload("StatefulSet", "db", 2), {"apps.kubernetes.io/pod-index": "1"}
    peer = make_pod("peer", affinity=ask.beside(make_term(second)))
    placed = where(files.simulate(NODES, [db, peer]))
    assert placed["peer"] == placed["db-1"] != placed["db-0"]

    local = ask.storage_class("local", provisioner="kubernetes.io/no-provisioner")
    scratch = {"name": "s", "ephemeral": {"volumeClaimTemplate": ask.claim("", "local")}}
    cluster = [*NODES, local, ask.volume("only", HOSTNAME, "b", "local")]
    found = files.simulate(cluster, [workload("Job", "j", 2, volumes=[scratch])])
    assert list(where(found).values()) == ["b"]
    assert "didn't find available persistent volumes" in found["pending"][0]["message"]


@pytest.mark.parametrize(("replicas", "count"), [(None, 3), (4, 4), (9, 5), (0, 0)])
def test_an_autoscaler_bounds_its_workload_s_replicas(files, replicas, count):
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    spec |= {"minReplicas": 3, "maxReplicas": 5}
    scaler = make("autoscaling/v2", "HorizontalPodAutoscaler", "web", spec=spec)
    manifests = [scaler, workload("Deployment", "web", replicas), workload("StatefulSet", "web")]

    assert len(files.simulate(NODES, manifests)["placed"]) == count + 1


def test_what_the_figures_leave_out_is_named(files):
    job = {"jobTemplate": {"spec": workload("Job", "j")["spec"]}}
    manifests = [
        make("monitoring.coreos.com/v1", "Prometheus", "main", spec={"replicas": 2}),
        make("monitoring.coreos.com/v1", "ServiceMonitor", "web", spec={"selector": {}}),
        make("v1", "ConfigMap", "settings", data={"replicas": "2"}),
        make("batch/v1", "CronJob", "nightly", spec=job),
        workload("Deployment", "unsized", 2),
        make_pod("sized", memory="1Gi"),
    ]

    assert files.simulate(NODES, manifests)["notes"] == [
        "Any pods of Prometheus main, CronJob nightly are not counted.",
        "No CPU or memory is requested for 2 pods, so none is counted.",
    ]


def test_a_pod_replaces_no_other_that_only_shares_an_owner(files):
    owner = {"ownerReferences": [{"kind": "ConfigMap", "name": "both"}]}
    running = [make_pod(name, cpu=2, node="a", metadata=owner) for name in "xy"]

    assert not files.simulate([NODES[0], *running], [make_pod("x", cpu=3)])["fits"]
