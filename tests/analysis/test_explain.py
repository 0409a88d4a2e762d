"""`berth explain` on files."""

import json

import pytest

from scheduler.objects.gangs import GANG_LABEL, MIN_MEMBERS, PACK_BY
from scheduler.objects.nodes import HOSTNAME, ZONE
from scheduler.testing import make_node, make_pod, make_term
from tests.analysis import asking as ask
from tests.analysis.asking import HEADER, REQUIRED, answer, berth, make, summaries, taint

_IN_USE = [{"name": "c", "ports": [{"containerPort": 80, "hostPort": 80}]}]
_BIG = {"matchExpressions": [{"key": "cores", "operator": "Gt", "values": ["8"]}]}
_SPREAD = make_term({"app": "db"}, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")
_DB = make_pod("db-0", node="n", labels={"app": "db"})


def details(found):
    return {each["name"]: each["details"] for each in found["nodes"]}


def _only_beside(app):
    others = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]}
    term = make_term({}, labelSelector=others)
    return make_pod(f"for-{app}", node="n", affinity=ask.apart(term))


@pytest.mark.parametrize(
    ("others", "node", "pod", "detail", "suggestion"),
    [
        pytest.param(
            [make_pod("x", cpu="800m", node="n")],
            {},
            {"cpu": 4},
            "needs 4 CPU, 3.2 of 4 is free",
            "lower the CPU request from 4 to 3.2",
            id="cpu",
        ),
        pytest.param(
            [],
            {"resources": {"example.com/gpu": 2}},
            {"requests": {"example.com/gpu": 4}},
            "needs 4 example.com/gpu, 2 of 2 is free",
            "lower the example.com/gpu request from 4 to 2",
            id="gpu",
        ),
        pytest.param(
            [make_pod("x", cpu=3, priority=9, status={"nominatedNodeName": "n"})],
            {},
            {"cpu": 2},
            "needs 2 CPU, 1 of 4 is free, with 3 kept for nominated pods",
            "lower the CPU request from 2 to 1",
            id="nominated",
        ),
        pytest.param(
            [_DB], {"pods": 1}, {}, "needs a pod slot, 0 of 1 is free", None, id="pod slots"
        ),
        pytest.param(
            [],
            {"taints": [taint("team", "ml")]},
            {},
            "taint team=ml:NoSchedule is not tolerated",
            "tolerate team=ml:NoSchedule",
            id="taint",
        ),
        pytest.param(
            [],
            {"taints": [taint("node.kubernetes.io/not-ready")]},
            {},
            "taint node.kubernetes.io/not-ready:NoSchedule is not tolerated",
            None,
            id="a sick node is not advised",
        ),
        pytest.param(
            [],
            {"unschedulable": True, "taints": [taint("node.kubernetes.io/unschedulable")]},
            {},
            "cordoned",
            "uncordon n",
            id="cordon",
        ),
        pytest.param(
            [],
            {"labels": {"disk": "hdd"}},
            {"nodeSelector": {"disk": "ssd", ZONE: "a"}},
            "nodeSelector needs disk=ssd, the node has disk=hdd",
            "drop disk=ssd from nodeSelector",
            id="selector",
        ),
        pytest.param(
            [],
            {},
            {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [_BIG]}}}},
            "node affinity needs cores>8, the node has no such label",
            "drop cores>8 from node affinity",
            id="node affinity",
        ),
        pytest.param(
            [make_pod("x", node="n", containers=_IN_USE)],
            {},
            {"containers": _IN_USE},
            "host port 80/TCP is taken by x on n",
            "drop hostPort 80",
            id="port",
        ),
        pytest.param(
            [_DB],
            {},
            {"affinity": ask.apart(make_term({"app": "db"}, ZONE))},
            "repelled by db-0 in zone a (its own anti-affinity to app=db)",
            "drop the required anti-affinity to app=db by zone",
            id="anti-affinity",
        ),
        pytest.param(
            [make_pod("x", node="n", affinity=ask.apart(make_term({"app": "web"})))],
            {},
            {"labels": {"app": "web"}},
            "repelled by x on n (their anti-affinity to app=web)",
            "delete default/x",
            id="another pod's anti-affinity",
        ),
        pytest.param(
            [_only_beside("web"), _only_beside("db")],
            {},
            {"labels": {"app": "web"}},
            "repelled by for-db on n (their anti-affinity to app!=db)",
            "delete default/for-db",
            id="another pod's anti-affinity to all others",
        ),
        pytest.param(
            [],
            {},
            {"affinity": ask.beside(make_term({"app": "db"}))},
            "needs a pod with app=db in the same node, and none is placed",
            "drop the required affinity to app=db by node",
            id="affinity",
        ),
        pytest.param(
            [_DB, make_node("full", zone="b", pods=0)],
            {},
            {"labels": {"app": "db"}, "topologySpreadConstraints": [_SPREAD]},
            "would exceed maxSkew 1: 1 such pod in zone a, against 0 in zone b",
            "make the spread over zones ScheduleAnyway",
            id="spread",
        ),
        pytest.param(
            ask.bound("data", ZONE, "b"),
            {},
            {"volumes": ask.mounting("data")},
            f"claim data is bound to volume data, which needs {ZONE}=b",
            None,
            id="volume elsewhere",
        ),
        pytest.param(
            [ask.claim("data", "fast")],
            {},
            {"volumes": ask.mounting("data")},
            "claim data is not bound: its storage class fast does not exist",
            None,
            id="unbound claim",
        ),
        pytest.param(
            [ask.claim("other")],
            {},
            {"volumes": ask.mounting("data")},
            'persistentvolumeclaim "data" not found',
            None,
            id="missing claim",
        ),
    ],
)
def test_each_rule_is_told_with_its_numbers_and_names(files, others, node, pod, detail, suggestion):
    found = files.explain("p", make_node("n", zone="a", **node), *others, make_pod("p", **pod))

    assert found["status"] == "unschedulable"
    assert details(found)["n"] == [detail]
    assert summaries(found) == ([suggestion] if suggestion else [])


def test_every_failing_rule_is_listed_and_changes_are_combined(files):
    node = make_node("n", cpu=2, memory="1Gi", taints=[taint("spot")], unschedulable=True)
    found = files.explain("p", node, make_pod("p", cpu=4, memory="2Gi", nodeSelector={"a": "b"}))

    assert found["nodes"][0]["reasons"] == [
        "node(s) were unschedulable",
        "node(s) had untolerated taint(s)",
        "node(s) didn't match Pod's node affinity/selector",
        "Insufficient cpu",
        "Insufficient memory",
    ]
    (only,) = found["suggestions"]
    kinds = [each["kind"] for each in only["changes"]]
    assert kinds == ["uncordon", "toleration", "nodeSelector", "request", "request"]
    assert only["uncordon"] == ["n"]
    path = "/spec/containers/0/resources/requests/memory"
    assert {"op": "replace", "path": path, "value": "1024Mi"} in only["patch"]


def test_one_suggestion_leaves_no_trace_on_the_next(files):
    rival = make_pod("x", node="b", affinity=ask.apart(make_term({"app": "web"})))
    nodes = [make_node("a", cpu=2), make_node("b", cpu=2), make_node("c", taints=[taint("t")])]
    found = files.explain("p", *nodes, rival, make_pod("p", cpu=3, labels={"app": "web"}))

    assert summaries(found) == ["tolerate t:NoSchedule", "lower the CPU request from 3 to 2"]


def test_a_rejected_claim_hides_no_other_rule(files):
    pod = make_pod("p", cpu=9, volumes=ask.mounting("data"))
    found = files.explain("p", make_node("n"), ask.claim("data"), pod)

    assert [each.split(":")[0] for each in details(found)["n"]] == [
        "claim data is not bound",
        "needs 9 CPU, 4 of 4 is free",
    ]


def test_a_request_is_not_lowered_below_a_limit_range(files):
    limits = {"limits": [{"type": "Container", "min": {"cpu": "3"}}]}
    least = make("v1", "LimitRange", "least", "default", spec=limits)

    assert not files.explain("p", make_node("n", cpu=2), least, make_pod("p", cpu=3))["suggestions"]


def test_preemption_names_its_victims_also_together_with_a_change(files):
    low = make_pod("low", cpu=4, node="n")
    found = files.explain("p", make_node("n"), low, make_pod("p", cpu=1, priority=5))
    assert (found["status"], found["node"]) == ("preempts", "n")
    assert summaries(found) == ["let preemption evict default/low"]

    tainted = make_node("n", taints=[taint("t")])
    found = files.explain("p", tainted, low, make_pod("p", cpu=1, priority=5))
    assert summaries(found) == ["tolerate t:NoSchedule, and let preemption evict default/low"]


def test_a_nominated_pod_waits_for_its_victims(files):
    target = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    leaving = {"deletionTimestamp": "2025-01-01T00:00:00Z"}
    low = make_pod("low", cpu=4, node="n", metadata=leaving, status={"conditions": [target]})
    pod = make_pod("p", cpu=1, priority=5, status={"nominatedNodeName": "n"})

    found = files.explain("p", make_node("n"), low, pod)
    assert found["verdict"] == "default/p is nominated to n, and waits for default/low to go."


def test_a_placed_pod_is_scored_as_if_it_came_again(files):
    nodes = [make_node("small", cpu=2), make_node("large", cpu=16)]
    found = files.explain("p", *nodes, make_pod("p", cpu=2, node="small"))

    assert (found["status"], found["node"]) == ("placed", "small")
    assert "number 2 of the 2 nodes" in found["verdict"]
    assert [each["name"] for each in found["nodes"]] == ["large", "small"]
    for each in found["nodes"]:
        assert each["scores"]["TaintToleration"] == 300
        assert each["total"] == sum(each["scores"].values())


def test_a_gate_is_named_and_is_part_of_each_suggestion(files):
    pod = make_pod("p", cpu=5, schedulingGates=[{"name": "example.com/quota"}])
    found = files.explain("p", make_node("n"), pod)

    assert found["status"] == "gated"
    assert summaries(found) == [
        "remove the gate example.com/quota, and lower the CPU request from 5 to 4"
    ]


def test_a_pod_that_needs_what_berth_lacks_says_so(files):
    found = files.explain("p", make_node("n"), make_pod("p", resourceClaims=[{"name": "gpu"}]))

    assert "does not support spec.resourceClaims" in found["verdict"]


def lease(name, renewed, holder="someone"):
    spec = {"holderIdentity": holder, "leaseDurationSeconds": 15}
    spec["renewTime"] = f"2025-01-01T00:{renewed}.000000Z"
    return make("coordination.k8s.io/v1", "Lease", name, "kube-system", spec=spec)


@pytest.mark.parametrize(
    ("leases", "status", "state"),
    [
        ([], "fits", "unknown"),
        ([lease("apiserver-1", "10:00")], "unserved", "absent"),
        ([lease("apiserver-1", "10:00"), lease("berth", "09:58")], "fits", "running"),
        ([lease("apiserver-1", "10:00"), lease("berth", "09:00")], "fits", "stopped"),
        ([lease("berth", "10:00", holder=None)], "fits", "stopped"),
    ],
)
def test_a_pod_that_fits_is_told_about_its_scheduler(files, leases, status, state):
    found = files.explain("p", make_node("n"), make_pod("p"), *leases)

    assert (found["status"], found["scheduler"]["state"]) == (status, state)


def test_a_workload_from_a_file_is_admitted_first(files):
    web = ask.workload("Deployment", "web", 3)
    web["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": 6}}
    arguments = ["explain", "--cluster", files.write(make_node("n"))]
    both = files.write(web, make_pod("lone", priorityClassName="gold"))

    assert "one of web, lone" in berth(*arguments, "-f", both).stderr
    found = answer(*arguments, "pod", "web", "-f", both)
    assert details(found)["n"] == ["needs 6 CPU, 4 of 4 is free"]
    assert (
        "no PriorityClass with name gold" in answer(*arguments, "pod/lone", "-f", both)["verdict"]
    )


def test_a_new_pod_that_names_its_node_is_told_how_that_is_judged(files):
    cluster, pod = files.write(make_node("n")), files.write(make_pod("p", cpu=9, node="n"))
    found = answer("explain", "--cluster", cluster, "-f", pod)
    assert any("nodeName" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("name", "hint"), [("web", "did you mean web-1?"), ("db", "try -n other"), ("zzz", "default\n")]
)
def test_a_wrong_name_gets_a_hint(files, name, hint):
    cluster = files.write(make_pod("web-1"), make_pod("db", namespace="other"))
    result = berth("explain", "pod", name, "--cluster", cluster)

    assert result.exit_code == 2
    assert hint in result.stderr


# Policies


def installed(profile, **more):
    labels = {"app.kubernetes.io/name": "berth", "app.kubernetes.io/component": "scheduler"}
    data = {"config.yaml": json.dumps(HEADER | {"profiles": [profile], **more})}
    return make("v1", "ConfigMap", "berth", "berth-system", metadata={"labels": labels}, data=data)


_NO_TAINTS = {"plugins": {"multiPoint": {"disabled": [{"name": "TaintToleration"}]}}}
_PLUGIN = """
from scheduler import Plugin

class Picky(Plugin):
    def filter(self, pod, nodes):
        return False
"""


def test_the_given_then_the_installed_then_the_default_policy_decides(files):
    pods = [make_pod("ours"), make_pod("theirs", schedulerName="default-scheduler")]
    objects = [make_node("n", taints=[taint("t")]), installed(_NO_TAINTS), *pods]

    ours, theirs = files.explain("ours", *objects), files.explain("theirs", *objects)
    assert (ours["status"], theirs["status"]) == ("fits", "unschedulable")
    assert ours["policy"] == "the installed Berth (ConfigMap berth-system/berth)"
    assert theirs["policy"] == "kube-scheduler's defaults"
    config = files.write(HEADER)
    given = files.explain("ours", *objects, flags=["--config", config])
    assert (given["status"], given["policy"]) == ("unschedulable", str(config))


def test_an_installed_plugin_is_named_unless_it_is_given(files, tmp_path):
    profile = {"plugins": {"multiPoint": {"enabled": [{"name": "Picky"}]}}}
    objects = [make_node("n"), make_pod("p"), installed(profile)]
    (tmp_path / "picky.py").write_text(_PLUGIN)

    without = files.explain("p", *objects)
    assert without["status"] == "fits"
    assert "plugin Picky is missing" in without["notes"][0]
    found = files.explain("p", *objects, flags=["--plugins", tmp_path / "picky.py"])
    assert (found["status"], found["notes"]) == ("unschedulable", [])
    assert found["causes"][0]["plugin"] == "Picky"


_FETCHING = """
from scheduler import Plugin

class Open(Plugin):
    allowed = ()

    async def refresh(self, outside):
        self.allowed = ["b"]

    def filter(self, pod, nodes):
        return [node.name in self.allowed for node in nodes]
"""


def test_a_plugin_fetches_its_data_first(files, tmp_path):
    config = HEADER | {"profiles": [{"plugins": {"multiPoint": {"enabled": [{"name": "Open"}]}}}]}
    (tmp_path / "fetching.py").write_text(_FETCHING)
    flags = ["--config", files.write(config), "--plugins", tmp_path / "fetching.py"]
    found = files.explain("p", make_node("a"), make_node("b"), make_pod("p"), flags=flags)

    assert (found["node"], found["notes"]) == ("b", [])


def test_extenders_are_named_but_never_called(files):
    extender = {"urlPrefix": "http://me:secret@extender.invalid/x", "filterVerb": "filter"}
    found = files.explain("p", make_node("n"), make_pod("p"), installed({}, extenders=[extender]))

    assert found["status"] == "fits"
    assert found["notes"][0].endswith("other nodes: http://extender.invalid/x.")


def test_a_broken_installed_configuration_is_passed_over_with_a_note(files):
    found = files.explain("p", make_node("n"), make_pod("p"), installed({"plugins": 5}))

    assert found["policy"] == "kube-scheduler's defaults"
    assert "was not used: profiles[0].plugins" in found["notes"][0]


# Gangs


def gang(size, created=None, annotations=None, **pod):
    annotations = {MIN_MEMBERS: str(size), **(annotations or {})}
    return [
        make_pod(f"m{i}", cpu=4, labels={GANG_LABEL: "g"}, annotations=annotations, **pod)
        for i in range(created or size)
    ]


def test_a_member_that_fits_alone_is_told_what_its_gang_lacks(files):
    nodes = [make_node("a"), make_node("b"), make_node("c", taints=[taint("t")])]
    found = files.explain("m0", *nodes, *gang(3))

    assert found["verdict"] == "default/m0 waits for its gang default/g: 2 of 3 fit."
    assert summaries(found) == ["tolerate t:NoSchedule", f"lower {MIN_MEMBERS} from 3 to 2"]


def test_a_whole_gang_fits_and_an_incomplete_one_waits(files):
    nodes = [make_node("a"), make_node("b")]

    assert files.explain("m1", *nodes, *gang(2))["status"] == "fits"
    assert "fewer than its 2 members" in files.explain("m0", *nodes, *gang(2, 1))["verdict"]


def test_a_pod_group_and_pack_by_can_be_changed(files):
    nodes = [make_node("a", zone="a"), make_node("b", zone="b")]
    packed = {"annotations": {PACK_BY: ZONE}}
    version = "scheduling.x-k8s.io/v1alpha1"
    group = make(version, "PodGroup", "g", "default", metadata=packed, spec={"minMember": 2})

    assert summaries(files.explain("m0", *nodes, group, *gang(2))) == [
        f"drop {PACK_BY}: {ZONE}",
        "lower minMember of PodGroup g from 2 to 1",
    ]


@pytest.mark.parametrize("name", ["m0", "m1"])
@pytest.mark.parametrize("sizes", [(None, 3, None), (9, 2, 3)])
def test_members_that_disagree_are_all_told_the_size_that_the_engine_goes_by(files, name, sizes):
    members = gang(3)
    for member, size in zip(members, sizes, strict=True):
        member["metadata"]["annotations"] = {MIN_MEMBERS: str(size)} if size else None
    cluster = [make_node("a"), make_node("b"), *members]
    found = files.explain(name, *cluster)

    assert found["message"] == files.simulate(cluster)["pending"][0]["message"]
    assert summaries(found) == [f"lower {MIN_MEMBERS} from 3 to 2"]


def test_a_gang_of_several_workloads_is_explained_whole(files):
    members = {"labels": {GANG_LABEL: "g"}, "annotations": {MIN_MEMBERS: "3"}, "cpu": 1}
    jobs = [ask.workload("Job", name, n, **members) for name, n in [("leader", 1), ("workers", 2)]]
    found = files.explain("leader", make_node("a"), flags=["-f", files.write(*jobs)])

    assert found["status"] == "fits"


def test_the_default_scheduler_knows_no_gangs(files):
    found = files.explain("m0", make_node("a"), *gang(3, schedulerName="default-scheduler"))

    assert found["status"] == "fits"
    assert "knows no gangs" in found["notes"][0]


# Text


def test_the_text_fits_a_screen_however_many_nodes_and_rules_there_are(files):
    nodes = [make_node(f"n{i}", cpu=1 + i % 3, taints=[taint(f"t{i % 40}")]) for i in range(400)]
    cluster = files.write(*nodes, make_pod("p", cpu=3, nodeSelector={HOSTNAME: "x"}))
    lines = berth("explain", "pod", "p", "--cluster", cluster).stdout.splitlines()

    assert lines[0] == "default/p fits none of 400 nodes."
    assert len(lines) <= 24
    assert not any("\x1b" in line or line != line.rstrip() for line in lines)


def test_text_from_the_cluster_stays_text(files):
    node = make_node("[red]n[/]", taints=[taint("k", "\x1b]0;owned\x07\n:smile:")])
    printed = berth("explain", "pod", "p", "--cluster", files.write(node, make_pod("p"))).stdout

    assert "[red]n[/]" in printed
    assert r"k=\x1b]0;owned\x07\n:smile:" in printed
    assert "\x1b" not in printed
