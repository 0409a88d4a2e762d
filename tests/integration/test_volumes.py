"""Volumes with the real PV, StatefulSet and ephemeral volume controllers."""

import pytest

from scheduler.framework.statuses import PluginError
from scheduler.objects.nodes import ZONE
from scheduler.objects.storage import BOUND_BY_CONTROLLER, SELECTED_NODE
from scheduler.plugins.node_volume_limits import TOO_MANY_VOLUMES
from scheduler.plugins.volume_binding import NO_SPACE, NO_VOLUME
from scheduler.plugins.volume_restrictions import CLAIM_IN_USE
from scheduler.sandbox import Sandbox
from scheduler.service.posting import Posting
from scheduler.testing import MemoryCluster, make_node, make_pod, make_term
from tests.integration.looking import condition, events
from tests.plugins.storage import (
    make_attachment,
    make_capacity,
    make_claim,
    make_class,
    make_csi_node,
    make_driver,
    make_volume,
    pod_using,
    static_class,
)

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
ERRORS = "scheduler_volume_scheduling_stage_error_total"


@pytest.fixture(scope="module")
def module_sandbox():
    with Sandbox(controllers=True, kubelet=True) as sandbox:
        yield sandbox


@pytest.fixture(autouse=True)
def no_leftovers(sandbox):
    """The controllers may replace a pod or a claim while a wipe deletes its owner."""

    def is_clean():
        if left := sandbox.list(CLAIM) + sandbox.list(VOLUME) + sandbox.list("Pod"):
            sandbox.wipe()
        return not left

    sandbox.wait_for(is_clean, "the last test's storage to go")


def selected_node(sandbox, claim):
    def selected():
        if sandbox.exists(CLAIM, claim):
            return sandbox.get(CLAIM, claim)["metadata"].get("annotations", {}).get(SELECTED_NODE)
        return None

    return sandbox.wait_for(selected, f"a node to be selected for {claim}")


def provision(sandbox, claim, zone=None):
    """Does a provisioner's job: a disk in the selected node's zone. Returns that node."""
    node = selected_node(sandbox, claim)
    zone = zone or sandbox.get("Node", node)["metadata"]["labels"].get(ZONE)
    asked = sandbox.get(CLAIM, claim)
    owner = {key: asked["metadata"][key] for key in ("namespace", "name", "uid")}
    modes = asked["spec"]["accessModes"]
    volume = make_volume(claim, zone=zone, claimRef=owner, accessModes=modes)
    del volume["status"]
    sandbox.create(volume)
    return node


def withdraw(sandbox, claim):
    """How a provisioner says that it cannot serve the selected node."""
    sandbox.patch(CLAIM, claim, {"metadata": {"annotations": {SELECTED_NODE: None}}})


def wait_until_told(sandbox, pod, text):
    def told():
        return any(text in each["note"] for each in events(sandbox, pod, "FailedScheduling"))

    sandbox.wait_for(told, f"{pod} to be told: {text}")


def pre_bind(sandbox, cluster, plan):
    """Carries out, on the real server, a plan that was made on a model that the test feeds."""
    api = Posting(sandbox.client, cluster.engine.state)
    sandbox.run(cluster.profile.plugins["VolumeBinding"].pre_bind(plan.pod, plan.node, api))


def stateful_set(replicas):
    labels = {"app": "db"}
    spread = make_term(labels, ZONE, maxSkew=1, whenUnsatisfiable="DoNotSchedule")
    pod = make_pod("db", topologySpreadConstraints=[spread])
    return {
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "db", "namespace": "default"},
        "spec": {
            "replicas": replicas,
            "podManagementPolicy": "Parallel",
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
            "volumeClaimTemplates": [make_claim("data")],
        },
    }


def test_a_stateful_set_spreads_over_zones_and_each_pod_returns_to_its_disk(sandbox):
    nodes = [make_node(f"{zone}{number}", zone=zone) for zone in "abc" for number in (1, 2)]
    sandbox.create_many([*nodes, make_class()])
    sandbox.start_berth("--leader-elect=false")
    sandbox.create(stateful_set(3))

    chosen = [provision(sandbox, f"data-db-{number}") for number in range(3)]
    assert [sandbox.wait_until_bound(f"db-{number}") for number in range(3)] == chosen
    assert {node[0] for node in chosen} == {"a", "b", "c"}

    # Without the spread rule, only its disk keeps a pod in its zone.
    unspread = {"spec": {"template": {"spec": {"topologySpreadConstraints": None}}}}
    old = {pod["metadata"]["uid"] for pod in sandbox.list("Pod", "default")}
    sandbox.patch("StatefulSet", "db", unspread)

    def replaced():
        pods = [pod for pod in sandbox.list("Pod", "default") if pod["metadata"]["uid"] not in old]
        placed = [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]
        return placed if len(placed) == 3 else None

    assert [node[0] for node in sandbox.wait_for(replaced)] == [node[0] for node in chosen]


def test_pods_competing_for_local_volumes_each_get_their_own(sandbox):
    names = [f"n{number}" for number in range(8)]
    sandbox.create_many([static_class(), *map(make_node, names)])
    sandbox.create_many(make_volume(name, on=name) for name in names[:6])
    sandbox.create_many(each for n in names for each in (make_claim(n), pod_using(n, n)))
    berth = sandbox.start_berth("--leader-elect=false")

    sandbox.wait_for(lambda: all(condition(sandbox, name) for name in names))
    sandbox.wait_for(lambda: sum(bool(sandbox.node_of(name)) for name in names) == 6)
    for name in names:
        if not sandbox.node_of(name):
            wait_until_told(sandbox, name, NO_VOLUME)
    sandbox.create_many(make_volume(name, on=name) for name in names[6:])

    for name in names:
        node = sandbox.wait_until_bound(name)
        assert sandbox.get(CLAIM, name)["spec"]["volumeName"] == node
        assert sandbox.get(VOLUME, node)["metadata"]["annotations"][BOUND_BY_CONTROLLER] == "yes"
    attempts = "scheduler_schedule_attempts_total"
    sandbox.wait_for(lambda: berth.metric(attempts, result="scheduled") == 8)


def test_an_ephemeral_volume_goes_where_the_driver_reports_room(sandbox):
    sandbox.create_many([make_node("a"), make_node("b"), make_class(), make_driver()])
    sandbox.create(make_capacity("a", "1Mi"))
    sandbox.start_berth("--leader-elect=false")
    template = {"volumeClaimTemplate": {"spec": make_claim("")["spec"]}}
    sandbox.create(pod_using("job", {"ephemeral": template}))
    wait_until_told(sandbox, "job", f"2 {NO_SPACE}")

    sandbox.create(make_capacity("b", "1Ti"))
    assert provision(sandbox, "job-v0") == sandbox.wait_until_bound("job") == "b"


def test_pods_that_wait_for_a_provisioner_hold_up_no_other(sandbox, berth):
    names = [f"slow{number}" for number in range(70)]  # more than there are binds in flight
    sandbox.create_many([make_node("a"), make_class(), *map(make_claim, names)])
    sandbox.create_many(pod_using(name, name) for name in names)
    sandbox.wait_for(
        lambda: all(
            SELECTED_NODE in c["metadata"].get("annotations", {}) for c in sandbox.list(CLAIM)
        )
    )

    sandbox.create(make_pod("web"))
    assert sandbox.wait_until_bound("web") == "a"
    assert len(sandbox.list("Pod", fields="spec.nodeName=")) == len(names)


def test_the_wait_for_a_provisioner_is_bounded(sandbox, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text(
        "apiVersion: kubescheduler.config.k8s.io/v1\n"
        "kind: KubeSchedulerConfiguration\n"
        "profiles: [{pluginConfig: [{name: VolumeBinding, args: {bindTimeoutSeconds: 1}}]}]\n"
    )
    sandbox.create_many([make_node("a"), make_class(), make_claim("data"), pod_using("db", "data")])
    berth = sandbox.start_berth("--leader-elect=false", "--config", config)

    timeout = 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
    wait_until_told(sandbox, "db", timeout)
    assert berth.metric(ERRORS, operation="bind") >= 1
    assert provision(sandbox, "data") == sandbox.wait_until_bound("db")


def test_a_withdrawn_node_frees_its_room_and_the_pod_chooses_again(sandbox, berth):
    sandbox.create_many([make_node("a", cpu=1), make_class(), make_claim("data")])
    sandbox.create(pod_using("db", "data", cpu=1))
    assert selected_node(sandbox, "data") == "a"
    sandbox.create(make_pod("web", cpu=1))
    wait_until_told(sandbox, "web", "Insufficient cpu")

    withdraw(sandbox, "data")
    wait_until_told(sandbox, "db", 'binding volumes: provisioning failed for PVC "data"')
    assert sandbox.wait_until_bound("web") == "a"
    sandbox.create(make_node("b", cpu=1))
    assert provision(sandbox, "data") == sandbox.wait_until_bound("db") == "b"


def test_when_the_selected_node_goes_the_pod_moves_once_the_claim_allows(sandbox, berth):
    sandbox.create_many([make_node("a"), make_class(), make_claim("data"), pod_using("db", "data")])
    assert selected_node(sandbox, "data") == "a"
    sandbox.create(make_node("b"))
    sandbox.delete("Node", "a")
    wait_until_told(sandbox, "db", f"0/1 nodes are available: 1 {NO_VOLUME}")

    withdraw(sandbox, "data")
    assert provision(sandbox, "data") == sandbox.wait_until_bound("db") == "b"


def test_a_volume_made_in_the_wrong_zone_takes_the_pod_there(sandbox, berth):
    sandbox.create_many([make_node("a", zone="a"), make_class(), make_claim("data")])
    sandbox.create(pod_using("db", "data"))
    assert provision(sandbox, "data", zone="b") == "a"
    wait_until_told(sandbox, "db", 'pv "data" node affinity doesn\'t match node "a"')

    sandbox.create(make_node("b", zone="b"))
    assert sandbox.wait_until_bound("db") == "b"


def test_a_deleted_pods_volume_counts_until_it_is_detached(sandbox):
    sandbox.create_many([make_node("a"), make_class(), make_claim("old"), make_claim("new")])
    sandbox.create_many([make_csi_node("a", 1), make_attachment("old", "a")])
    sandbox.start_berth("--leader-elect=false")
    sandbox.create(pod_using("old", "old"))
    assert provision(sandbox, "old") == sandbox.wait_until_bound("old")
    sandbox.delete("Pod", "old")

    sandbox.create(pod_using("new", "new"))
    wait_until_told(sandbox, "new", TOO_MANY_VOLUMES)
    sandbox.delete("VolumeAttachment", "old-a")
    assert provision(sandbox, "new") == sandbox.wait_until_bound("new")


def test_a_second_pod_waits_for_a_claim_that_allows_one(sandbox, berth):
    claim = make_claim("data", accessModes=["ReadWriteOncePod"])
    sandbox.create_many([make_node("a"), make_node("b"), make_class(), claim])
    sandbox.create(pod_using("first", "data"))
    assert provision(sandbox, "data") == sandbox.wait_until_bound("first")

    sandbox.create(pod_using("second", "data"))
    wait_until_told(sandbox, "second", f"2 {CLAIM_IN_USE}")
    sandbox.delete("Pod", "first")
    assert sandbox.wait_until_bound("second")


def test_pods_that_share_a_new_claim_are_bound_without_a_setback(sandbox):
    names = [f"reader{number}" for number in range(5)]
    sandbox.create_many([make_node("a"), make_node("b"), make_class(), make_claim("data")])
    sandbox.create_many(pod_using(name, "data") for name in names)
    berth = sandbox.start_berth("--leader-elect=false")

    provision(sandbox, "data")
    assert all(map(sandbox.wait_until_bound, names))
    assert not berth.metric(ERRORS, operation="bind")


def test_a_volume_taken_since_the_decision_is_left_to_its_new_owner(sandbox):
    sandbox.create_many([static_class(), make_volume("v")])
    # Only the model has the claim: a controller that has yet to see the class would bind it.
    objects = sandbox.get(VOLUME, "v"), make_claim("ours", metadata={"uid": "ours"})
    cluster = MemoryCluster(make_node("a"), static_class(), *objects)
    plan = cluster.attempt(pod_using("db", "ours"))
    taken = {"spec": {"claimRef": {"namespace": "default", "name": "theirs"}}}
    cluster.apply(sandbox.patch(VOLUME, "v", taken))

    with pytest.raises(PluginError, match="the object has been modified"):
        pre_bind(sandbox, cluster, plan)
    assert sandbox.get(VOLUME, "v")["spec"]["claimRef"]["name"] == "theirs"


def test_a_harmless_change_since_the_decision_does_not_stop_the_write(sandbox):
    sandbox.create(make_class())
    hasty = {"pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 0}}]}
    # With the finalizer in place, no controller has anything to write.
    finalizers = ["kubernetes.io/pvc-protection"]
    claim = sandbox.create(make_claim("data", metadata={"finalizers": finalizers}))
    cluster = MemoryCluster(make_node("a"), make_class(), claim, profile=hasty)
    plan = cluster.attempt(pod_using("db", "data"))
    harmless = {"metadata": {"finalizers": [*finalizers, "example.com/backup"]}}
    cluster.apply(sandbox.patch(CLAIM, "data", harmless))

    # This model never sees the write, which must not be mistaken for a withdrawal.
    with pytest.raises(PluginError, match="context deadline exceeded"):
        pre_bind(sandbox, cluster, plan)
    assert selected_node(sandbox, "data") == "a"
