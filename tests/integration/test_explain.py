"""`berth explain` on a live cluster, held against the real kube-scheduler."""

import json
import os
import re
from collections import Counter

import pytest

from tests.analysis.asking import answer
from tests.parity import quirks
from tests.parity.generators import Generator
from tests.parity.upstream import Upstream, api_server, key

SEEDS = range(1, 1 + int(os.environ.get("CLUSTERS", 1)))  # set it for a longer run


@pytest.fixture(scope="module")
def module_sandbox():
    with api_server() as sandbox:
        yield sandbox


def explain(sandbox, *arguments):
    return answer("explain", *arguments, "--kubeconfig", sandbox.kubeconfig)


def random_pod(rng):
    return quirks.selecting_namespaces_by_name(rng.pod())


@pytest.mark.parametrize("seed", SEEDS)
def test_feasibility_and_scores_equal_kube_scheduler_s(module_sandbox, tmp_path, seed):
    rng, compared = Generator(f"explain {seed}"), 0
    rng.strictness = 0.6
    with Upstream(module_sandbox, {}, rng.cluster(nodes=12, pods=25)) as upstream:
        quirks.refresh_image_counts(upstream, but=None)
        for _ in range(15):
            upstream.settle(nodes=True)
            pod = random_pod(rng)
            (tmp_path / "pod.json").write_text(json.dumps(pod))
            ours = explain(module_sandbox, "-f", tmp_path / "pod.json")
            theirs = upstream.decide(pod)

            feasible = {each["name"]: each for each in ours["nodes"] if each["feasible"]}
            assert set(feasible) == (set(theirs.totals) or {theirs.node} - {""})
            assert {name: feasible[name]["total"] for name in theirs.totals} == theirs.totals
            for plugin, scores in theirs.scores.items():
                assert {name: feasible[name]["scores"].get(plugin, 0) for name in scores} == scores
            compared += bool(theirs.totals)
    assert compared >= 3  # how many depends on kube-scheduler's tie-breaks


@pytest.mark.parametrize("seed", SEEDS)
def test_kube_scheduler_binds_the_pod_after_each_suggestion(module_sandbox, seed):
    rng, sandbox, tried = Generator(f"suggest {seed}"), module_sandbox, []
    rng.strictness = 1.5
    objects = rng.cluster(nodes=5, pods=15)
    rng.strictness = 2
    with Upstream(sandbox, {}, objects) as upstream:
        for _ in range(12):
            pod = random_pod(rng)
            pod["spec"]["priority"] = rng.choice((0, 0, 10))
            pod["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
            stored = upstream.create(pod)
            namespace, name = key(pod).split("/")
            found = explain(sandbox, "pod", name, "-n", namespace)
            upstream.catch_up(stored)
            upstream.forget(stored)
            for suggestion in found["suggestions"]:
                if len(suggestion["changes"]) > 1:  # more than the gate
                    assert _is_bound_after(suggestion, stored, upstream, sandbox), found
                    tried.append(suggestion)
    print(Counter(change["kind"] for each in tried for change in each["changes"]))
    assert tried


def _is_bound_after(suggestion, pod, upstream, sandbox):
    """Applies it, lets kube-scheduler decide, and puts the cluster back as it was."""
    patch = ["--type=json", "-p", json.dumps(suggestion["patch"]), "-o", "json"]
    patched = json.loads(
        sandbox.kubectl("patch", "--local", "-f", "-", *patch, stdin=json.dumps(pod))
    )
    nodes = [upstream.held["Node"][name] for name in suggestion["uncordon"]]
    gone = [upstream.held["Pod"][each] for each in suggestion["delete"] + suggestion["victims"]]
    for node in nodes:
        upstream.patch(node, {"spec": {"unschedulable": False}})
    for each in gone:
        upstream.delete(each)
    upstream.settle(nodes=True)

    node = upstream.decide(_anew(patched)).node

    upstream.forget(patched)
    for each in nodes:
        upstream.patch(each, {"spec": {"unschedulable": True}})
    for each in gone:
        upstream.create(_anew(each) | {"status": each["status"]})
    upstream.settle(nodes=True)
    return bool(node)


def _anew(pod):
    """The server has merged matchLabelKeys into the selectors, and refuses to do so twice."""
    pod = json.loads(
        re.sub(r'"(mis)?matchLabelKeys": \[.*?\]', r'"\1matchLabelKeys": []', json.dumps(pod))
    )
    del pod["metadata"]["resourceVersion"], pod["status"]
    return pod
