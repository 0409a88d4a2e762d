"""PodGroups: their status, and the chart's CRD."""

import json
import time

import pytest

from scheduler.controller.groups import Status, status_of
from scheduler.kube.errors import ApiError
from scheduler.objects.gangs import GANG_LABEL
from scheduler.sandbox import SandboxError, manifests
from tests.chart.helm import Refused, only, render
from tests.engine.gangs import pod_group
from tests.faults.proxy import Proxy, answer

CRD = ("CustomResourceDefinition", "podgroups.scheduling.x-k8s.io")
WITH_CRD = {"podGroupCRD": {"enabled": True}}
PHASES = {"P": "Pending", "R": "Running", "S": "Succeeded", "F": "Failed"}


@pytest.mark.parametrize(
    ("members", "old", "expected"),
    [
        ("PP", Status(), Status("Pending")),
        ("PPR", Status(), Status("Scheduling", 1)),
        ("RRSP", Status(), Status("Running", 2, 1)),
        ("RR", Status("Running", 3), Status("Pending", 2)),
        ("FPR", Status(), Status("Scheduling", 1, 0, 1)),
        ("FRR", Status(), Status("Failed", 2, 0, 1)),
        ("FSSS", Status(), Status("Finished", 0, 3, 1)),
        ("S", Status("Finished", 0, 3), Status("Finished", 0, 3)),
        ("SS", Status("Failed", 2, 0, 1), Status("Failed", 0, 2, 1)),
    ],
)
def test_the_status_of_a_group_of_three(members, old, expected):
    assert status_of(map(PHASES.get, members), 3, old) == expected


def create_group(sandbox, name, **spec):
    def created():
        try:
            return sandbox.create(pod_group(name, **spec))
        except (ApiError, SandboxError):
            return None

    return sandbox.wait_for(created, "the CRD to be served")


def members(group, phases, **spec):
    return [
        manifests.pod(f"{group}-{n}", labels={GANG_LABEL: group}, **spec)
        | {"status": {"phase": PHASES[phase]}}
        for n, phase in enumerate(phases)
    ]


def await_status(sandbox, group, phase, running=0, succeeded=0):
    expected = {"phase": phase, "running": running, "succeeded": succeeded, "failed": 0}
    sandbox.wait_for(lambda: sandbox.get("PodGroup", group).get("status") == expected, phase)


def test_status_follows_the_members_and_nothing_else_is_written(sandbox, release):
    controller = release.start()
    release.upgrade(**WITH_CRD)  # the CRD comes later
    for name in ("theirs", "empty", "job"):
        create_group(sandbox, name, minMember=2)
    sandbox.create_many(members("theirs", "RR", schedulerName="another"))
    finalizers = ["kopf.zalando.org/KopfFinalizerMarker"]
    sandbox.patch("PodGroup", "job", {"metadata": {"finalizers": finalizers}})
    sandbox.create_many(members("job", "RR"))
    pods = sandbox.list("Pod")
    await_status(sandbox, "job", "Running", running=2)
    sandbox.patch("PodGroup", "job", {"spec": {"minMember": 3}})
    await_status(sandbox, "job", "Pending", running=2)
    assert sandbox.list("Pod") == pods

    sandbox.patch("Pod", "job-0", {"metadata": {"labels": {GANG_LABEL: "no-such-group"}}})
    await_status(sandbox, "job", "Pending", running=1)
    metadata = sandbox.get("PodGroup", "job")["metadata"]
    assert (metadata["finalizers"], metadata.get("annotations")) == (finalizers, None)
    assert not sandbox.list("Event", "default", fields="involvedObject.kind!=Service")
    assert not any("status" in sandbox.get("PodGroup", name) for name in ("theirs", "empty"))
    assert "warning" not in controller.log()

    # The last member goes while no controller runs.
    controller.kill()
    sandbox.delete("Pod", "job-1")
    controller = release.start()
    await_status(sandbox, "job", "Pending")

    # The CRD goes and comes back.
    sandbox.patch("PodGroup", "job", {"metadata": {"finalizers": None}})
    sandbox.delete(*CRD)
    sandbox.wait_for(lambda: not sandbox.exists(*CRD))
    sandbox.create_many(members("again", "S"))
    release.upgrade(**WITH_CRD)
    create_group(sandbox, "again", minMember=1)
    await_status(sandbox, "again", "Finished", succeeded=1)
    assert controller.ready()


def test_the_charts_crd_keeps_unknown_fields_and_outlives_the_release(sandbox, release):
    release.upgrade(**WITH_CRD)
    spec = {"minMember": 2, "minResources": {"cpu": 1, "memory": "1Gi"}, "later": {"a": 1}}
    create_group(sandbox, "job", **spec)
    status = {"occupiedBy": "default/job"}
    sandbox.patch("PodGroup", "job", {"status": status}, subresource="status")

    release.upgrade()
    release.upgrade(**WITH_CRD)
    release.helm("uninstall", "berth")
    assert "deletionTimestamp" not in sandbox.get(*CRD)["metadata"]
    group = sandbox.get("PodGroup", "job")
    assert (group["spec"], group["status"]) == (spec, status)
    release.upgrade(**WITH_CRD)


def test_a_crd_from_elsewhere_is_never_replaced(sandbox, release):
    theirs = only(render(WITH_CRD), CRD[0]) | {"metadata": {"name": CRD[1]}}
    sandbox.create(theirs)
    release.upgrade()
    with pytest.raises(Refused, match=r"podgroups.* exists"):
        release.upgrade(**WITH_CRD)
    assert "labels" not in sandbox.get(*CRD)["metadata"]


def test_a_new_crd_is_noticed_although_discovery_lags(sandbox, release):
    crd = only(render(WITH_CRD), CRD[0])
    sandbox.create_many(members("job", "R"))
    with Proxy(sandbox) as proxy:
        watches = proxy.on("GET .*/customresourcedefinitions.*watch=")
        lookups = proxy.on("GET .*/podgroups/job")
        release.start(f"--kubeconfig={proxy.kubeconfig()}")
        sandbox.wait_for(lambda: watches.calls and lookups.calls and lookups.calls[0].status)

        stale = answer(200, body='{"groups": []}', headers={"Content-Type": "application/json"})
        current_at = time.monotonic() + 0.9
        proxy.on("GET /apis$", lambda c: stale(c) if time.monotonic() < current_at else c.relay())
        sandbox.create(crd)
        create_group(sandbox, "job", minMember=1)
        await_status(sandbox, "job", "Running", running=1)


@pytest.mark.parametrize("plural", ["podgroups", "customresourcedefinitions"])
def test_it_outlives_errors_that_end_kopf(sandbox, release, plural):
    release.upgrade(**WITH_CRD)
    create_group(sandbox, "job", minMember=1)
    event = {"type": "ERROR", "object": {"kind": "Status", "code": 500, "message": "no leader"}}
    with Proxy(sandbox) as proxy:
        watches = proxy.on(f"GET .*/{plural}.*watch=")
        proxy.on(f"GET .*/{plural}.*watch=", answer(200, body=json.dumps(event)), times=1)
        proxy.on(f"GET .*/{plural}.*limit=", answer(410), times=1)  # as for an expired page
        controller = release.start(f"--kubeconfig={proxy.kubeconfig()}")
        sandbox.wait_for(lambda: controller.ready() and watches.calls, "a watch that works")

        release.send_calls_to(controller)
        sandbox.create_many(members("job", "R"))
        await_status(sandbox, "job", "Running", running=1)
        sandbox.patch("PodGroup", "job", {"spec": {"minMember": 2}})
        await_status(sandbox, "job", "Pending", running=1)
        assert controller.stop() == 0
