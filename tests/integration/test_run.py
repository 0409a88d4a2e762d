"""`berth run` on a real API server: what it writes, and what people see."""

import json

import pytest

from scheduler.testing import make_node, make_pod, make_term
from tests.integration.looking import condition, events, refusal, story


def test_binds_a_pod_and_says_so(sandbox, berth):
    sandbox.create_many([make_node("small", cpu=1), make_node("large", cpu=8)])
    sandbox.create(make_pod("web", cpu=2))

    assert sandbox.wait_until_bound("web") == "large"
    assert condition(sandbox, "web")["status"] == "True"
    (event,) = sandbox.wait_for(lambda: events(sandbox, "web", "Scheduled"))
    assert event["note"] == "Successfully assigned default/web to large"
    assert (event["action"], event["reportingController"]) == ("Binding", "berth")
    assert berth.metric("scheduler_schedule_attempts_total", result="scheduled") == 1
    assert [berth.get(path)[0] for path in ("/livez", "/healthz", "/readyz")] == [200, 200, 200]
    assert json.loads(berth.get("/configz")[1])["componentconfig"]["profiles"]


def test_says_why_a_pod_is_pending_and_binds_it_once_a_node_fits(sandbox):
    taint = {"key": "dedicated", "effect": "NoSchedule"}
    nodes = [make_node("a", cpu=1), make_node("b", cpu=1), make_node("c", taints=[taint])]
    sandbox.create_many([*nodes, make_pod("web", cpu=2)])
    berth = sandbox.start_berth("--leader-elect=false", "-v=3")

    message = (
        "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 Insufficient cpu. "
        "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
    )
    assert refusal(sandbox, "web") == ("Unschedulable", message)
    (event,) = sandbox.wait_for(lambda: events(sandbox, "web", "FailedScheduling"))
    assert (event["type"], event["note"]) == ("Warning", message)
    assert berth.metric("scheduler_pending_pods", queue="unschedulable") == 1
    assert berth.metric("scheduler_unschedulable_pods", plugin="TaintToleration") == 1

    sandbox.patch("Node", "c", {"spec": {"taints": None}})
    assert sandbox.wait_until_bound("web") == "c"
    sandbox.wait_for(lambda: story(berth, "web")[-1]["event"] == "bound")
    moves = [line for line in story(berth, "web") if line["event"] == "queued"]
    assert [(line["queue"], line["cause"]) for line in moves] == [
        ("active", "UnschedulablePodAdd"),
        ("unschedulable", "ScheduleAttemptFailure"),
        ("active", "NodeUpdateNodeTaint"),
    ]
    assert moves[1]["plugins"] == ["NodeResourcesFit", "TaintToleration"]


def test_leaves_other_schedulers_pods_alone_but_counts_them(sandbox):
    other = {"schedulerName": "default-scheduler"}
    sandbox.create_many([make_node("a"), make_node("b")])
    sandbox.create_many([make_pod("placed", cpu=3, node="a", **other), make_pod("waits", **other)])
    sandbox.create_many([make_pod("first", cpu=3, priorityClassName="system-node-critical")])
    sandbox.start_berth("--leader-elect=false")
    sandbox.create(make_pod("second", cpu=3))

    assert sandbox.wait_until_bound("first") == "b"
    assert "2 Insufficient cpu" in refusal(sandbox, "second")[1]
    assert sandbox.node_of("waits") is None
    assert condition(sandbox, "waits") is None


def test_a_burst_fills_the_nodes_exactly(sandbox):
    sandbox.create_many(make_node(f"n{n}", cpu=2) for n in range(10))
    berth = sandbox.start_berth("--leader-elect=false")
    sandbox.create_many(make_pod(f"p{n}", cpu="100m") for n in range(230))

    sandbox.wait_for(lambda: berth.metric("scheduler_pending_pods", queue="unschedulable") == 30)
    sandbox.wait_for(lambda: len(sandbox.list("Pod", fields="spec.nodeName=")) == 30)
    nodes = [pod["spec"]["nodeName"] for pod in sandbox.list("Pod", fields="spec.nodeName!=")]
    assert {nodes.count(f"n{n}") for n in range(10)} == {20}


def test_a_gated_pod_is_not_touched_until_its_gate_goes(sandbox, berth):
    sandbox.create(make_node("a"))
    created = sandbox.create(make_pod("web", schedulingGates=[{"name": "example.com/quota"}]))

    sandbox.wait_for(lambda: berth.metric("scheduler_pending_pods", queue="gated") == 1)
    sandbox.create(make_pod("later"))
    sandbox.wait_until_bound("later")
    assert sandbox.get("Pod", "web")["metadata"] == created["metadata"]
    sandbox.patch("Pod", "web", {"spec": {"schedulingGates": None}})
    assert sandbox.wait_until_bound("web") == "a"


def test_a_repelled_pod_is_bound_when_the_other_finishes(sandbox, berth):
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": [make_term({"app": "web"})]}
    sandbox.create(make_node("a"))
    sandbox.wait_for(lambda: berth.metric("scheduler_cache_size", type="nodes"))
    sandbox.create(make_pod("loner", node="a", affinity={"podAntiAffinity": rule}))
    sandbox.create(make_pod("web", labels={"app": "web"}))
    sandbox.wait_for(lambda: "existing pods anti-affinity" in refusal(sandbox, "web")[1])

    sandbox.patch("Pod", "loner", {"status": {"phase": "Succeeded"}}, subresource="status")
    assert sandbox.wait_until_bound("web") == "a"


def test_each_profile_serves_its_own_name(sandbox, tmp_path):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [
            {"schedulerName": "spread"},
            {"schedulerName": "pack", "pluginConfig": [packing]},
        ],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    sandbox.create_many([make_node("busy"), make_node("idle")])
    sandbox.create(make_pod("placed", cpu=2, memory="8Gi", node="busy"))
    sandbox.create_many(make_pod(name, schedulerName=name) for name in ("spread", "pack"))
    sandbox.start_berth("--leader-elect=false", "--config", tmp_path / "config.json")

    assert sandbox.wait_until_bound("spread") == "idle"
    assert sandbox.wait_until_bound("pack") == "busy"


def test_a_pod_that_needs_what_berth_lacks_says_so_and_buys_no_node(sandbox, berth):
    sandbox.create(make_node("a"))
    created = sandbox.create(
        make_pod("gpu", resourceClaims=[{"name": "a", "resourceClaimName": "a"}])
    )
    if "resourceClaims" not in created["spec"]:
        pytest.skip("this API server drops resourceClaims")

    reason, message = refusal(sandbox, "gpu")
    assert reason == "Unsupported"
    assert "spec.resourceClaims" in message


def test_counts_pods_that_a_kubelet_rejected(sandbox, berth):
    sandbox.create_many([make_node("a"), make_pod("web")])
    sandbox.wait_until_bound("web")
    status = {"phase": "Failed", "reason": "OutOfcpu"}
    sandbox.patch("Pod", "web", {"status": status}, subresource="status")

    sandbox.wait_for(lambda: berth.metric("berth_kubelet_rejected_pods_total", reason="OutOfcpu"))
    sandbox.wait_for(lambda: berth.metric("scheduler_cache_size", type="pods") == 0)


def test_repeats_of_a_refusal_become_a_series_on_one_event(sandbox):
    sandbox.create_many([make_node("a", cpu=1), make_pod("web", cpu=2)])
    sandbox.start_berth("--leader-elect=false", "--pod-max-in-unschedulable-pods-duration=1s")

    sandbox.wait_for(lambda: any("series" in e for e in events(sandbox, "web", "FailedScheduling")))
    (event,) = events(sandbox, "web", "FailedScheduling")
    assert event["series"]["count"] >= 2
