"""What a cycle makes of an extender's replies."""

import json
from random import Random

import msgspec
import pytest

from scheduler.framework.cycle import decide
from scheduler.framework.statuses import PluginError
from scheduler.objects.pods import Pod
from scheduler.testing import MemoryCluster, make_node, make_pod
from tests.config.files import extenders
from tests.config.test_loading import only_profile

ROOMY = [make_node("a"), make_node("b"), make_node("c")]
FULL = [
    *ROOMY,
    *(make_pod(f"{n}{i}", cpu=2, node=n, priority=i) for n in "abc" for i in (1, 2)),
]


def outcome(settings, reply, manifests=ROOMY):
    """Of one cycle, and the requests that it made."""
    profile = only_profile(extenders(f"nodeCacheCapable: true, {settings}"))
    pod = Pod.decode(msgspec.json.encode(make_pod("new", cpu=1, priority=9)))
    steps = decide(profile, MemoryCluster(*manifests).engine.cluster, pod, Random(0))
    body, asked = reply if isinstance(reply, bytes) else json.dumps(reply).encode(), []
    try:
        asked.append(json.loads(next(steps).body))
        while True:
            asked.append(json.loads(steps.send(body).body))
    except StopIteration as done:
        return done.value, asked


def victims(**by_node):
    return {
        "NodeNameToMetaVictims": {
            node: {"Pods": [{"UID": f"default/{name}"} for name in names]}
            for node, names in by_node.items()
        }
    }


def test_each_refusal_is_counted_under_its_reason():
    reply = {"FailedNodes": {"a": "busy", "b": "busy"}, "FailedAndUnresolvableNodes": {"b": "old"}}
    refused, _ = outcome("filterVerb: f", reply)
    assert refused.verdict.reasons() == {
        "busy": 1,
        "old": 1,
        "node(s) were left out by extender http://127.0.0.1/x": 1,
    }
    assert refused.verdict.resolvable().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("verb", "reply", "message"),
    [
        ("filter", {"error": "down for repairs"}, "down for repairs"),
        ("filter", {"NodeNames": ["z"]}, 'claims a filtered node "z"'),
        ("filter", {"NodeNames": "a"}, "bad v reply"),
        ("filter", b"<html>", "bad v reply"),
        ("filter", b'{"Error": "\xff"}', "bad v reply"),
        ("filter", b"[" * 100_000, "bad v reply"),
        ("preempt", victims(a=["b1"]), "not found on that node"),
    ],
    ids=["error", "strange node", "wrong type", "not json", "not utf-8", "deep", "strange victim"],
)
def test_a_bad_reply_fails_the_attempt_unless_ignorable(verb, reply, message):
    manifests = ROOMY if verb == "filter" else FULL
    with pytest.raises(PluginError, match=message):
        outcome(f"{verb}Verb: v", reply, manifests)
    result, _ = outcome(f"{verb}Verb: v, ignorable: true", reply, manifests)
    assert len(result.feasible if verb == "filter" else result.candidates) == 3


def test_a_score_counts_ten_times_its_weight_and_a_failure_not_at_all():
    failed, _ = outcome("prioritizeVerb: p, weight: 3", b"")
    fit, _ = outcome("prioritizeVerb: p, weight: 3", [{"host": "b", "score": 2}, {"host": "z"}])
    assert (fit.totals - failed.totals).tolist() == [0, 60, 0]


def test_an_extender_may_choose_other_victims():
    refused, _ = outcome("preemptVerb: p", victims(b=["b1", "b2"]), FULL)
    (candidate,) = refused.candidates
    assert (candidate.node, [each.name for each in candidate.victims]) == ("b", ["b2", "b1"])
    assert outcome("preemptVerb: p", {}, FULL)[0].candidates == ()
    with pytest.raises(PluginError, match="at least one victim"):
        outcome("preemptVerb: p", victims(b=[]), FULL)


def test_an_extender_sees_only_pods_with_its_resources():
    assert outcome("filterVerb: f, managedResources: [{name: a.io/gpu}]", {})[1] == []


def test_a_large_cluster_is_sampled_as_upstream_does():
    _, (asked,) = outcome("filterVerb: f", {}, [make_node(f"n{i}") for i in range(500)])
    assert len(set(asked["NodeNames"])) == 500 * 46 // 100
