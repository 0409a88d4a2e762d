"""The checker behind `make chaos` must be able to find each broken promise."""

from scheduler.testing import make_node, make_pod
from tests.endurance import history

PREEMPTED = {"conditions": [{"type": "DisruptionTarget", "reason": "PreemptionByScheduler"}]}


def pod(name, *, created="00:00", status=None, **more):
    metadata = {"uid": name, "resourceVersion": "1", "creationTimestamp": at(created)}
    return make_pod(name, metadata=metadata, status={"phase": "Pending", **(status or {})}, **more)


def at(minute_and_second):
    return f"2025-01-01T00:{minute_and_second}Z"


def judged(*versions):
    judge = history.Judge()
    judge.replay({"type": "MODIFIED", "object": each} for each in (make_node("a"), *versions))
    return judge


def test_finds_an_over_committed_node():
    placed, pending = pod("placed", cpu=3, node="a"), pod("next", cpu=2)
    bound, finished = pod("next", cpu=2, node="a"), placed | {"status": {"phase": "Succeeded"}}
    assert judged(placed, pending, bound, finished).findings.keys() == {history.BROKEN_RULE}
    assert not judged(placed, pending, finished, bound).findings


def test_tells_an_ignored_taint_from_one_that_overtook_the_bind():
    def bound(moment):
        condition = {"type": "PodScheduled", "lastTransitionTime": at(moment)}
        return pod("next", node="a", status={"conditions": [condition]})

    tainted = make_node(
        "a", taints=[{"key": "k", "effect": "NoSchedule", "timeAdded": at("00:10")}]
    )
    assert judged(pod("next"), tainted, bound("00:12")).findings.keys() == {history.BROKEN_RULE}
    overtaken = judged(pod("next"), tainted, bound("00:11"))
    assert (overtaken.findings, overtaken.seen[history.OVERTAKEN]) == ({}, 1)


def test_finds_a_stranded_pod():
    gated = {"schedulingGates": [{"name": "marker"}]}
    calm = pod(history.CALM_BEGINS, **gated), pod(history.CALM_ENDS, **gated)
    findings = judged(pod("fits", cpu=4), pod("hopeless", cpu=5), *calm).findings
    assert findings == {history.STRANDED: ["fits fits on a"]}


def test_finds_a_needless_eviction():
    victim = pod("victim", cpu=3, node="a", status=PREEMPTED)
    assert judged(pod("urgent", cpu=5, priority=1), victim).findings.keys() == {history.NEEDLESS}
    assert judged(pod("equal", cpu=4), victim).findings.keys() == {history.NEEDLESS}
    assert not judged(pod("urgent", cpu=4, priority=1), victim).findings


def test_tells_a_write_that_began_too_late_from_one_that_was_held_up():
    def write(user, resource, name, moment):
        return {
            "user": {"username": user},
            "verb": "create",
            "objectRef": {"resource": resource, "name": name},
            "responseStatus": {"code": 201},
            "requestReceivedTimestamp": at(moment),
            "stageTimestamp": at(moment),
        }

    judge = judged(pod("old"), pod("new", created="00:12"))
    leases = write("a", "leases", "berth", "00:00"), write("b", "leases", "berth", "00:15")
    judge.audit(
        [*leases, write("a", "pods", "old", "00:20"), write("a", "pods", "new", "00:20")], 10
    )
    assert (len(judge.findings[history.USURPED]), judge.seen[history.LATE]) == (1, 1)
