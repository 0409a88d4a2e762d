"""Drains and workloads as `berth simulate` predicts them, and with the real controllers."""

import json
from collections import Counter

import pytest

from scheduler.sandbox import Sandbox, SandboxError
from scheduler.sandbox.manifests import node
from scheduler.testing import make_term
from tests.analysis import asking as ask
from tests.analysis.asking import answer, budget, workload

NODES = ("old-1", "old-2", "old-3")


@pytest.fixture(scope="module")
def module_sandbox():
    with Sandbox(controllers=True, kubelet=True) as sandbox:
        yield sandbox


def simulate(sandbox, *flags):
    return answer("simulate", "--kubeconfig", sandbox.kubeconfig, *flags)


def running(sandbox):
    pods = sandbox.list("Pod", fields="status.phase=Running")
    return [each for each in pods if "deletionTimestamp" not in each["metadata"]]


def drain(sandbox, name, seconds):
    sandbox.kubectl("drain", name, "--ignore-daemonsets", f"--timeout={seconds}s")


@pytest.fixture
def quorum(sandbox, berth, tmp_path):
    """Three replicas that each need a node of their own, of which a budget lets one go."""
    # Controllers replace some of what a wipe deletes, until the garbage collector catches up.
    sandbox.wait_for(lambda: not sandbox.list("ReplicaSet") + sandbox.list("Pod"), "old pods to go")
    sandbox.create_many(node(name, labels={"pool": "old"}) for name in NODES)
    objects = [
        workload("StatefulSet", "db", 3, cpu=1, affinity=ask.apart(make_term({"app": "db"}))),
        workload("DaemonSet", "agent", cpu="100m"),
        workload("Deployment", "web", 3, cpu=1),
        budget("db", maxUnavailable=1),
    ]
    (tmp_path / "all.json").write_text("".join(map(json.dumps, objects)))
    predicted = simulate(sandbox, "-f", tmp_path / "all.json")
    sandbox.create_many(objects)
    sandbox.wait_for(lambda: len(running(sandbox)) == len(predicted["placed"]) == 9)
    sandbox.wait_for(
        lambda: sandbox.get("PodDisruptionBudget", "db")["status"]["disruptionsAllowed"]
    )
    # Applying it again replaces each real pod, whatever its controller named it.
    assert "Their 9 pods made way" in simulate(sandbox, "-f", tmp_path / "all.json")["notes"][0]


@pytest.mark.usefixtures("quorum")
def test_a_rolling_drain_that_is_called_blocked_hangs(sandbox):
    sandbox.patch("PodDisruptionBudget", "db", {"spec": {"maxUnavailable": 0}})
    sandbox.wait_for(
        lambda: sandbox.get("PodDisruptionBudget", "db")["status"]["observedGeneration"] == 2
    )
    found = simulate(sandbox, "--drain", "pool=old", "--rolling", "--surge", 1)
    first = found["drain"]["blocked"][0]
    assert (found["fits"], first["node"], first["budget"]) == (False, "old-1", "default/db")

    sandbox.create(node("new-1"))
    with pytest.raises(SandboxError, match="would violate the pod's disruption budget"):
        drain(sandbox, "old-1", seconds=2)
    assert sandbox.node_of(first["pod"].partition("/")[2]) == "old-1"


@pytest.mark.usefixtures("quorum")
def test_a_stranded_pod_blocks_the_next_node(sandbox):
    found = simulate(sandbox, "--drain", "old-1,old-2")
    (stranded,) = [each["pod"] for each in found["pending"] if "/db-" in each["pod"]]
    assert [each["node"] for each in found["drain"]["blocked"]] == ["old-2"]

    sandbox.kubectl("cordon", "old-2")
    drain(sandbox, "old-1", seconds=60)
    with pytest.raises(SandboxError, match="would violate the pod's disruption budget"):
        drain(sandbox, "old-2", seconds=2)
    sandbox.wait_for(lambda: sandbox.exists("Pod", stranded.partition("/")[2]))
    assert sandbox.node_of(stranded.partition("/")[2]) is None


@pytest.mark.usefixtures("quorum")
def test_a_rolling_drain_that_is_called_safe_finishes(sandbox):
    assert not simulate(sandbox, "--drain", "pool=old", "--rolling")["fits"]
    found = simulate(sandbox, "--drain", "pool=old", "--rolling", "--surge", 1)
    assert (found["fits"], len(found["placed"])) == (True, 6)

    def apps():
        on_live_nodes = (each for each in running(sandbox) if each["spec"]["nodeName"] not in gone)
        return Counter(each["metadata"]["labels"]["app"] for each in on_live_nodes)

    gone = set()
    for name in NODES:
        sandbox.create(node(f"{name}-new-1"))
        drain(sandbox, name, seconds=60)
        sandbox.delete("Node", name)
        gone.add(name)
        sandbox.wait_for(lambda: apps() == {"db": 3, "web": 3, "agent": 3}, "all pods to run")
    for each in found["placed"]:
        if "/db-" in each["pod"]:
            assert sandbox.node_of(each["pod"].partition("/")[2]) == each["node"]
