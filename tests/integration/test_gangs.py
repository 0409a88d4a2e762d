"""Gangs through `berth run`, on a real API server."""

from contextlib import suppress

from benchmarks.gangs import run_jobs
from scheduler.sandbox import Sandbox, SandboxError
from scheduler.sandbox.api import ignoring
from scheduler.testing import make_node
from tests.engine.gangs import member, members, pod_group
from tests.integration.looking import refusal

ANY_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {
        "name": "podgroups.scheduling.x-k8s.io",
    },
    "spec": {
        "group": "scheduling.x-k8s.io",
        "scope": "Namespaced",
        "names": {"kind": "PodGroup", "plural": "podgroups"},
        "versions": [
            {
                "name": "v1alpha1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": ANY_OBJECT},
            }
        ],
    },
}


def test_every_member_says_what_the_gang_lacks_until_it_starts(sandbox, berth):
    sandbox.create(make_node("a", cpu=2))
    sandbox.wait_for(lambda: berth.metric("scheduler_cache_size", type="nodes"))
    sandbox.create_many(members("job", 3))
    for name in ("job-0", "job-1", "job-2"):
        sandbox.wait_for(lambda name=name: refusal(sandbox, name)[0] == "Unschedulable")
        assert refusal(sandbox, name)[1].startswith("gang default/job: 2 of 3 fit: ")
    assert berth.metric("berth_gangs", state="unschedulable") == 1

    sandbox.create(make_node("b", cpu=1))
    assert sorted(sandbox.wait_until_bound(f"job-{n}") for n in range(3)) == ["a", "a", "b"]
    assert berth.metric("berth_gang_outcomes_total", result="placed") == 1


def test_a_member_that_succeeded_before_a_restart_still_counts(sandbox):
    done = member("job", 0, 2, node="a", status={"phase": "Succeeded"})
    sandbox.create_many([make_node("a"), done, member("job", 1, 2)])
    sandbox.start_berth("--leader-elect=false")
    assert sandbox.wait_until_bound("job-1") == "a"


def test_a_large_gang_is_bound_whole(sandbox):
    sandbox.create_many([*(make_node(f"n{n}", cpu=100) for n in range(4)), *members("job", 400)])
    berth = sandbox.start_berth("--leader-elect=false")
    sandbox.wait_for(lambda: not sandbox.list("Pod", fields="spec.nodeName="))
    assert berth.metric("berth_gang_outcomes_total") == 1


def test_the_pod_group_crd_may_appear_later(sandbox, berth):
    sandbox.create_many([make_node("a"), *members("job", 2, size=None)])
    assert refusal(sandbox, "job-0")[0] == "GangIncomplete"

    def create_group():
        with suppress(SandboxError), ignoring(404):
            return sandbox.create(pod_group("job", minMember=2))

    sandbox.create(CRD)
    sandbox.wait_for(create_group, "the API server to serve the new kind")
    assert [sandbox.wait_until_bound(f"job-{n}") for n in range(2)] == ["a", "a"]


def test_more_jobs_than_there_is_room_for_all_finish():
    with Sandbox(controllers=True, kubelet=True) as sandbox:
        sandbox.start_berth()
        assert run_jobs(sandbox, "berth", jobs=10, room=2, patience=60) == 10
