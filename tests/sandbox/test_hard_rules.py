"""The independent checker passes a right placement and names the fault in a wrong one."""

import pytest

from benchmarks import objects
from benchmarks.hard_rules import violations
from scheduler.objects.nodes import ZONE
from scheduler.sandbox.manifests import apart_from, beside, namespace, node, pod, spread

NODES = [
    node("a1", zone="a"),
    node("a2", zone="a", pods=1),
    node("b1", zone="b", taints=[{"key": "gpu", "effect": "PreferNoSchedule"}]),
    node("b2", zone="b", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
]
VOLUME, _ = objects.bound_claim("data", "b")


def web(**spec):
    return {"labels": {"app": "web"}, **spec}


def container(cpu="0", **fields):
    return {"name": "c", "resources": {"requests": {"cpu": cpu}}, **fields}


SIDECAR_THEN_INIT = [container("1", restartPolicy="Always"), container("2")]
ON_PORT = {"containers": [container(ports=[{"hostPort": 80}])]}
CLAIM = {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}

# The pods, nodes for them that keep the rule, nodes that break it, and what is then said.
CASES = {
    "cpu": ([{"cpu": "2"}, {"cpu": "2001m"}], "a1 b1", "a1 a1", "too little cpu"),
    "sidecar": ([{"initContainers": SIDECAR_THEN_INIT}, {"cpu": "1.5"}], "a1 b1", "a1 a1", "cpu"),
    "pod count": ([{}, {}], "a1 a1", "a2 a2", "too little pods"),
    "host port": ([ON_PORT] * 2, "a1 a2", "a1 a1", "host port"),
    "selector": ([{"nodeSelector": {ZONE: "b"}}], "b1", "a1", "does not select"),
    "taint": ([{"tolerations": [{"operator": "Exists"}]}, {}], "b2 b1", "b1 b2", "tolerate"),
    "volume": ([CLAIM], "b1", "a1", "cannot reach"),
    "anti-affinity": ([web(**apart_from("web", ZONE))] * 2, "a1 b1", "a1 a2", "keep away"),
    "another's anti-affinity": ([apart_from("web"), web()], "a1 a2", "a1 a1", "keep away"),
    "affinity": ([web(), beside("web", ZONE)], "a1 a2", "a1 b1", "not beside"),
    "own affinity": ([web(**beside("web"))] * 4, "a1 a1 a1 a1", "a1 a1 b1 b1", "not beside"),
    "spread": ([web(**spread("web"))] * 3, "a1 a2 b1", "a1 a1 a2", "maxSkew"),
}


def placed(specs, nodes):
    pairs = enumerate(zip(specs, nodes.split(), strict=True))
    return [pod(f"p{i}", nodeName=name, **spec) for i, (spec, name) in pairs]


@pytest.mark.parametrize(("specs", "right", "wrong", "fault"), CASES.values(), ids=CASES)
def test_each_rule(specs, right, wrong, fault):
    assert violations(NODES, placed(specs, right), [VOLUME]) == []
    found = violations(NODES, placed(specs, wrong), [VOLUME])
    assert found
    assert all(fault in line for line in found)
    assert violations(NODES, placed(specs, wrong), [VOLUME], judge=lambda _: False) == []


def test_a_term_reaches_the_namespaces_that_it_selects():
    rule = apart_from("web")
    (term,) = rule["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    term["namespaceSelector"] = {"matchLabels": {"tier": "gold"}}
    pods = placed([rule, web(namespace="shop"), web()], "a1 a1 a1")
    assert violations(NODES, pods, namespaces=[namespace("shop"), namespace("default")]) == []
    (found,) = violations(NODES, pods, namespaces=[namespace("shop", {"tier": "gold"})])
    assert "keep away from shop/p1" in found


def test_finished_pods_hold_no_room():
    done, running = placed([{"cpu": "4"}] * 2, "a1 a1")
    assert violations(NODES, [done | {"status": {"phase": "Succeeded"}}, running]) == []
