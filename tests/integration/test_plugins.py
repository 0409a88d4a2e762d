"""Users' plugins in `berth run`: the waiting hooks, and faults."""

import json
from http.client import HTTPConnection
from pathlib import Path

import pytest

from scheduler.objects.nodes import HOSTNAME
from scheduler.testing import make_node, make_pod
from tests.integration.looking import condition, events, refusal

PLUGINS = {
    "multiPoint": {"enabled": [{"name": "Scripted"}, {"name": "Impatient"}]},
    "bind": {"enabled": [{"name": "Scripted"}, {"name": "DefaultBinder"}]},
}
CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    # No second attempt, so that each test sees the calls of one.
    "podInitialBackoffSeconds": 600,
    "podMaxBackoffSeconds": 600,
    "profiles": [{"schedulerName": "berth", "plugins": PLUGINS}, {"schedulerName": "plain"}],
}
WAITS = {"permit": "wait"}


@pytest.fixture
def berth(sandbox, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    sandbox.create(make_node("a", cpu=4))
    flags = f"--config={tmp_path}/config.json", f"--plugins={Path(__file__).parent}/scripted.py"
    env = {"SCRIPTED_FOLDER": str(tmp_path)}
    return sandbox.start_berth("--leader-elect=false", *flags, env=env)


@pytest.fixture
def calls(sandbox, tmp_path):
    """Waits for the plugin to note something of a pod, and returns all that it has noted."""

    def until(pod, last):
        file = tmp_path / f"{pod}.calls"
        sandbox.wait_for(lambda: file.exists() and last in file.read_text().splitlines(), last)
        return file.read_text().splitlines()

    return until


def test_the_hooks_run_in_order_and_a_waiting_pod_holds_only_its_room(
    sandbox, berth, calls, tmp_path
):
    sandbox.create(make_pod("held", cpu=3, labels=WAITS))
    calls("held", "permit")
    sandbox.create_many([make_pod("small", cpu=1, labels={"bind": "self"}), make_pod("big", cpu=2)])

    assert "Insufficient cpu" in refusal(sandbox, "big")[1]
    assert calls("small", "post_bind") == ["reserve", "permit", "pre_bind", "bound it", "post_bind"]
    assert sandbox.node_of("held") is None

    (tmp_path / "held.go").touch()
    assert calls("held", "post_bind") == ["reserve", "permit", "pre_bind", "post_bind"]
    assert sandbox.get("Pod", "held")["status"]["message"] == "seen on a"
    assert berth.metric("scheduler_permit_wait_duration_seconds_count", result="Success") == 2


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}, "untolerated taint"),
        ({"spec": {"unschedulable": True}}, "were unschedulable"),
        ({"metadata": {"labels": {HOSTNAME: "other"}}}, "didn't match Pod's node affinity"),
        (None, "were deleted"),
        ({"metadata": {"labels": {"harmless": "yes"}}}, None),
    ],
)
def test_a_pod_that_waited_is_not_bound_to_a_node_that_now_refuses_it(
    sandbox, berth, calls, tmp_path, change, words
):
    sandbox.create(make_pod("held", labels={"pre_bind": "wait"}, nodeSelector={HOSTNAME: "a"}))
    calls("held", "pre_bind")
    sandbox.patch("Node", "a", change) if change else sandbox.delete("Node", "a")
    # Nodes come through one watch, so Berth has seen the change once it uses a later node.
    sandbox.create(make_node("b"))
    sandbox.create(make_pod("probe", nodeSelector={HOSTNAME: "b"}))
    sandbox.wait_until_bound("probe")

    (tmp_path / "held.go").touch()
    if words:
        assert words in refusal(sandbox, "held")[1]
        assert calls("held", "unreserve") == ["reserve", "permit", "pre_bind", "unreserve"]
    else:
        assert sandbox.wait_until_bound("held") == "a"


def test_each_failure_is_reported_and_frees_the_room(sandbox, berth, calls):
    cases = [
        ({"permit": "reject"}, "Scripted", "permit says no"),
        ({"permit": "raise"}, "SchedulerError", 'Permit plugin "Scripted": OSError: permit broke'),
        ({"permit": "false"}, "SchedulerError", "returned False; expected a Rejection or None"),
        ({"impatient": "", **WAITS}, "Unschedulable", "after waiting 0.2s at plugin Impatient"),
        ({"pre_bind": "reject"}, "Scripted", "pre_bind says no"),
        ({"pre_bind": "raise"}, "SchedulerError", 'PreBind plugin "Scripted": OSError'),
        ({"bind": "reject"}, "Scripted", "bind says no"),
        ({"bind": "forget"}, "SchedulerError", "returned without binding the pod"),
    ]
    for number, (labels, reason, words) in enumerate(cases):
        name = f"pod-{number}"
        sandbox.create(make_pod(name, cpu=4, labels=labels))
        found, message = refusal(sandbox, name)
        assert (found, words in message) == (reason, True), message
        assert calls(name, "unreserve").count("unreserve") == 1
    assert "cancelled" in calls("pod-3", "unreserve")

    sandbox.create(make_pod("last", cpu=4, labels={"post_bind": "raise"}))
    sandbox.wait_for(lambda: "post_bind broke" in berth.log())
    assert condition(sandbox, "last")["status"] == "True"
    assert "unreserve" not in calls("last", "post_bind")


@pytest.mark.parametrize("hook", ["permit", "pre_bind"])
def test_deleting_a_waiting_pod_cancels_the_hook_and_frees_the_room(sandbox, berth, calls, hook):
    sandbox.create(make_pod("held", cpu=4, labels={hook: "wait"}))
    calls("held", hook)
    sandbox.create(make_pod("next", cpu=4))
    refusal(sandbox, "next")
    sandbox.delete("Pod", "held")

    assert sandbox.wait_until_bound("next") == "a"
    assert sorted(calls("held", "unreserve")[-2:]) == ["cancelled", "unreserve"]


def test_a_waiting_pod_is_preempted_without_being_deleted(sandbox, berth, calls):
    sandbox.create(make_pod("held", cpu=4, labels=WAITS))
    calls("held", "permit")
    sandbox.create(make_pod("urgent", cpu=4, priorityClassName="system-node-critical"))

    assert sandbox.wait_until_bound("urgent") == "a"
    assert "preempted" in refusal(sandbox, "held")[1]
    assert sorted(calls("held", "unreserve")[-2:]) == ["cancelled", "unreserve"]


def test_stopping_does_not_wait_for_a_held_pod_or_bind_it(sandbox, berth, calls):
    sandbox.create(make_pod("held", labels=WAITS))
    calls("held", "permit")
    assert berth.stop() == 0
    assert "cancelled" in calls("held", "permit")
    assert sandbox.node_of("held") is None


def test_a_filter_that_raises_stops_only_that_pod(sandbox, berth):
    sandbox.create(make_pod("odd", labels={"filter": "boom"}))
    (event,) = sandbox.wait_for(lambda: events(sandbox, "odd", "FailedScheduling"))
    assert event["note"] == """running "Scripted" filter plugin: KeyError: 'boom'"""
    assert "scripted.py" in berth.log()

    sandbox.create(make_pod("same-profile"))
    sandbox.create(make_pod("other-profile", labels={"filter": "boom"}, schedulerName="plain"))
    assert sandbox.wait_until_bound("same-profile") == sandbox.wait_until_bound("other-profile")


def test_a_slow_plugin_shows_in_the_metrics_and_a_hung_one_fails_liveness(sandbox, berth):
    family, labels = "scheduler_plugin_execution_duration_seconds", {"plugin": "Scripted"}
    for number in range(300):  # a tenth of the cycles are timed
        sandbox.create(make_pod(f"slow-{number}", cpu=9, labels={"sleep": "0.01"}))
        if berth.metric(f"{family}_sum", extension_point="Filter", **labels) >= 0.01:
            break
    else:
        pytest.fail("the plugin's time never showed")

    def probe_times_out():
        connection = HTTPConnection("127.0.0.1", berth.port, timeout=2)
        try:
            connection.request("GET", "/livez")
            connection.getresponse()
        except TimeoutError:
            return True
        finally:
            connection.close()
        return False

    sandbox.create(make_pod("hangs", labels={"sleep": "3600"}))
    sandbox.wait_for(probe_times_out)
