"""`berth simulate` predicts what the API server and `berth run` then do."""

import json

import pytest

from scheduler.analysis.admission import admit
from scheduler.analysis.documents import typed
from scheduler.analysis.errors import Refused
from scheduler.analysis.kinds import KINDS, kind_name
from scheduler.cluster.model import Cluster
from scheduler.kube.errors import ApiError
from scheduler.objects.pods import Pod
from scheduler.sandbox import SandboxError
from scheduler.testing import make_pod, make_term
from tests.analysis import asking as ask
from tests.analysis.asking import answer, make
from tests.faults.running import is_refused
from tests.parity.generators import Generator
from tests.parity.upstream import key


def ordinary(pod):
    """Without the overhead that only a RuntimeClass may set."""
    pod["spec"].pop("overhead", None)
    return pod


@pytest.fixture(autouse=True)
def _only_on_1_34(module_sandbox):
    if int(module_sandbox.request("GET", "/version")["minor"]) < 34:
        pytest.skip("simulate admits pods as 1.34 does; older servers drop pod-level resources")


@pytest.mark.parametrize("seed", range(2))
def test_berth_run_places_each_pod_where_it_was_predicted(sandbox, tmp_path, seed):
    rng = Generator(f"simulate {seed}")
    rng.strictness = 0.5
    for each in rng.namespaces():
        if not sandbox.exists("Namespace", key(each)):
            sandbox.create(each)
    # Equal nodes tie often, so that the seed matters.
    twins = [rng.node() for _ in range(4)]
    twins += [each | {"metadata": {"name": f"{key(each)}-{n}"}} for each in twins for n in "ab"]
    sandbox.create_many([*rng.groups(), *twins])
    sandbox.create_many(ordinary(rng.placed(rng.pod())) for _ in range(15))
    pods = [ordinary(rng.pod(schedulerName="berth")) for _ in range(60)]
    for pod in pods:
        # When a waiting pod is woken by its peer is a matter of timing.
        pod["spec"].get("affinity", {}).get("podAffinity", {}).pop(ask.REQUIRED, None)
    (tmp_path / "pods.json").write_text("".join(map(json.dumps, pods)))
    live = ["--kubeconfig", sandbox.kubeconfig]
    predicted = answer("simulate", "-f", tmp_path / "pods.json", "--seed", 7, *live)

    sandbox.start_berth("--leader-elect=false", "--seed=7")
    for pod in pods:
        sandbox.create(pod)
        place = key(pod).split("/")[::-1]
        sandbox.wait_for(lambda at=place: sandbox.get("Pod", *at)["status"].get("conditions"))

    actual = {key(each): each for each in sandbox.list("Pod")}
    assert len(predicted["placed"]) >= 20
    for each in predicted["placed"]:
        assert actual[each["pod"]]["spec"].get("nodeName") == each["node"]
    for each in predicted["pending"]:
        assert actual[each["pod"]]["status"]["conditions"][0]["message"] == each["message"]


def container(name="main", **resources):
    return {"name": name, "image": "app", "resources": resources}


_RANGES = {
    "defaults": {"type": "Container", "default": {"cpu": "2"}, "min": {"memory": "1Mi"}},
    "bounds": {"type": "Container", "max": {"cpu": "4"}, "maxLimitRequestRatio": {"cpu": "4"}},
    "whole": {"type": "Pod", "max": {"memory": "2Gi"}},
}
_SPECS = [
    {"containers": [container()]},
    {"containers": [container(limits={"cpu": "3", "memory": "1Gi"})]},
    {"containers": [container(requests={"cpu": "3"})]},
    {"containers": [container(requests={"cpu": "100m"}, limits={"cpu": "1", "memory": "1Gi"})]},
    {"containers": [container(limits={"cpu": "5", "memory": "3Gi"})]},
    {"initContainers": [container("first", limits={"cpu": "1", "example.com/gpu": "1"})]},
    {"containers": [container()], "resources": {"limits": {"cpu": "3", "memory": "1Gi"}}},
    {"containers": [container(requests={"cpu": "1"})], "resources": {"limits": {"cpu": "3"}}},
    {"hostNetwork": True, "containers": [container() | {"ports": [{"containerPort": 53}]}]},
    {"priorityClassName": "gold"},
    {"priorityClassName": "system-node-critical"},
    {"priorityClassName": "missing"},
    {"runtimeClassName": "kata", "nodeSelector": {"disk": "ssd"}},
    {"runtimeClassName": "kata", "nodeSelector": {"runtime": "other"}},
    {"runtimeClassName": "missing"},
    {"affinity": ask.apart(make_term({"app": "x"}, matchLabelKeys=["rev", "absent"]))},
    {"affinity": ask.beside(make_term({"app": "x"}, mismatchLabelKeys=["rev"]))},
]


@pytest.mark.parametrize("limits", ["none", *_RANGES])
def test_admission_equals_the_api_server_s(sandbox, limits):
    scheduling = {"nodeSelector": {"runtime": "kata"}, "tolerations": [{"key": "kata"}]}
    runtime = {"handler": "kata", "overhead": {"podFixed": {"cpu": "250m"}}}
    usual = make("scheduling.k8s.io/v1", "PriorityClass", "usual", value=2, globalDefault=True)
    # While admission remembers the last test's default class, it refuses another.
    classes = "/apis/scheduling.k8s.io/v1/priorityclasses"
    sandbox.wait_for(lambda: not is_refused(sandbox, "POST", classes, usual, "marked as default"))
    objects = [
        make("scheduling.k8s.io/v1", "PriorityClass", "gold", value=9, preemptionPolicy="Never"),
        usual,
        make("node.k8s.io/v1", "RuntimeClass", "kata", scheduling=scheduling, **runtime),
    ]
    if limits in _RANGES:
        objects.append(make("v1", "LimitRange", "l", "default", spec={"limits": [_RANGES[limits]]}))
    cluster = Cluster()
    for each in objects:
        sandbox.create(each)
        cluster.put(typed(KINDS[kind_name(each["apiVersion"], each["kind"])], each))

    def summary(manifest):
        pod = typed(Pod, manifest)
        spec = pod.spec
        may_preempt = spec.preemption_policy != "Never"
        rules = spec.node_selector, set(spec.tolerations), pod.marks
        return pod.footprint, pod.priority, may_preempt, rules

    def theirs(spec):
        pod = make_pod("p", labels={"rev": "2"}, **spec)
        try:
            return summary(sandbox.run(_dry_run(sandbox, pod)))
        except ApiError:
            return "refused"

    def ours(spec):
        pod = json.loads(json.dumps(make_pod("p", labels={"rev": "2"}, **spec)))
        try:
            admit(pod, cluster)
        except Refused:
            return "refused"
        return summary(pod)

    for spec in _SPECS:
        # Admission reads these objects from caches, which may lag.
        try:
            sandbox.wait_for(lambda spec=spec: theirs(spec) == ours(spec))
        except SandboxError:
            assert theirs(spec) == ours(spec), spec


async def _dry_run(sandbox, pod):
    path = Pod.collection_path("default")
    return json.loads(await sandbox.client.request("POST", path, pod, query={"dryRun": "All"}))
