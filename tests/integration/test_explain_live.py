"""What the read-only commands take from a live cluster, and what a snapshot keeps of it."""

import json

from scheduler.testing import make_node, make_pod
from tests.analysis import asking as ask
from tests.analysis.asking import answer, berth, make
from tests.chart.helm import only, render
from tests.chart.role import may
from tests.integration.looking import events

_RBAC = "rbac.authorization.k8s.io"
_NEEDED = ["nodes", "pods", "namespaces", "services", "replicationcontrollers"]
_NEEDED += ["replicasets", "statefulsets"]


def reader(sandbox, user, resources):
    """A kubeconfig that may list those resources, and do nothing else."""
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}]
    subjects = [{"apiGroup": _RBAC, "kind": "User", "name": user}]
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": user}
    sandbox.create(make(f"{_RBAC}/v1", "ClusterRole", user, rules=rules))
    sandbox.create(make(f"{_RBAC}/v1", "ClusterRoleBinding", user, subjects=subjects, roleRef=role))
    sandbox.wait_for(lambda: may(sandbox, user, verb="list", resource="pods"))
    return sandbox.kubeconfig_for(user)


def test_listing_is_enough_and_what_cannot_be_listed_is_named(sandbox):
    sandbox.create_many([make_node("a"), make_pod("p", cpu=9)])
    command = ["explain", "pod", "p", "--kubeconfig"]

    most = reader(sandbox, "most", _NEEDED)
    found = answer(*command, most)
    assert found["suggestions"][0]["summary"] == "lower the CPU request from 9 to 4"
    assert any("You may not list" in each and "limitranges" in each for each in found["notes"])
    assert not answer(*command, reader(sandbox, "all", ["*"]))["notes"]
    assert "poddisruptionbudgets" in berth("simulate", "--drain", "a", "--kubeconfig", most).stderr
    refused = berth(*command, reader(sandbox, "few", ["pods"]))
    assert (refused.exit_code, "cannot list nodes" in refused.stderr) == (2, True)


def test_a_pod_that_fits_is_told_what_became_of_its_scheduler(sandbox):
    def explain():
        return answer("explain", "pod", "p", "--kubeconfig", sandbox.kubeconfig)

    sandbox.create_many([make_node("small", cpu=1), make_pod("p", cpu=2)])
    # A missing Lease tells nothing until there is another, and the API server's own may be late.
    sandbox.wait_for(lambda: sandbox.list("Lease", "kube-system"))
    assert explain()["status"] == "unserved"

    scheduler = sandbox.start_berth()
    sandbox.wait_for(lambda: events(sandbox, "p", "FailedScheduling"))
    found = explain()
    assert (found["status"], found["scheduler"]["state"]) == ("unschedulable", "running")

    scheduler.stop()
    sandbox.create(make_node("large"))
    found = explain()
    assert (found["status"], found["scheduler"]["state"]) == ("fits", "stopped")
    assert "FailedScheduling: 0/1 nodes are available" in found["scheduler"]["lastEvent"]


def test_a_snapshot_answers_as_the_cluster_does_and_holds_no_secret(sandbox, tmp_path):
    secret = "hunter2"
    extender = {"urlPrefix": f"https://me:{secret}@extender.invalid/{secret}", "filterVerb": "f"}
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {"profiles": [{"pluginConfig": [packing]}], "extenders": [extender]}
    container = {
        "name": "main",
        "image": "app",
        "command": [secret],
        "args": [secret],
        "env": [{"name": "PASSWORD", "value": secret}],
        "livenessProbe": {"exec": {"command": [secret]}},
        "resources": {"requests": {"cpu": "1", "memory": "4Gi"}},
    }
    inline = {"name": "v", "csi": {"driver": "d.example.com", "volumeAttributes": {"k": secret}}}
    spec = {
        "containers": [container],
        "initContainers": [container | {"name": "first", "restartPolicy": "Always"}],
    }
    objects = [
        only(render({"config": config}, namespace="default"), "ConfigMap"),
        *(make_node(name) for name in "ab"),
        make_pod("running", node="b", volumes=[inline], **spec),
        make_pod("p", **spec),
        ask.workload("StatefulSet", "db", 1, **spec),
        ask.storage_class("disks", parameters={"password": secret}),
    ]
    sandbox.kubectl("apply", "-f", "-", stdin="".join(map(json.dumps, objects)))
    path, live = tmp_path / "snapshot.json", ["--kubeconfig", sandbox.kubeconfig]

    assert berth("snapshot", path, *live).stderr == "Saved 2 nodes and 2 pods.\n"
    for unwanted in (secret, "managedFields", "last-applied"):
        assert unwanted not in path.read_text()
    assert "pod/running" in sandbox.kubectl("label", "--local", "-f", path, "a=b", "-o", "name")

    (tmp_path / "got.yaml").write_text(sandbox.kubectl("get", "nodes,pods,cm", "-A", "-o", "yaml"))
    sources = [live, ["--cluster", path], ["--cluster", tmp_path / "got.yaml"]]
    answers = [answer("explain", "pod", "p", *source) for source in sources]
    for each in answers:
        assert (each["node"], each["nodes"]) == ("b", answers[0]["nodes"])
        assert each["policy"] == "the installed Berth (ConfigMap default/berth)"
