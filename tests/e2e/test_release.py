"""One release's life on real nodes, from `helm install` to `helm uninstall`.

The tests run in order, and each leaves the release working for the next.
"""

import itertools
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest

ROOT = Path(__file__).parents[2]
NAMESPACE = "berth-e2e"
MONITORING = "berth-monitoring"
REPLICAS = "app.kubernetes.io/component=scheduler"
CLOSED = """
from scheduler import Plugin

class Closed(Plugin):
    message = "node(s) were closed to it"

    def filter_node(self, pod, node):
        return pod.name != "refused"
"""


def run(*command, input=None, status=0):
    done = subprocess.run(command, input=input, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}"
    return done.stdout


def until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


class Release:
    def __init__(self, context, image):
        self.context = context
        self.image = image

    def kubectl(self, *args, input=None):
        return run("kubectl", "--context", self.context, *args, input=input)

    def helm(self, *args, input=None):
        return run("helm", "--kube-context", self.context, "-n", NAMESPACE, *args, input=input)

    def ask(self, *args, status=0):
        """The answer of `berth explain` or `berth simulate`."""
        flags = ("--context", self.context, "-n", NAMESPACE, "-o", "json")
        return json.loads(run(sys.executable, "-m", "scheduler", *args, *flags, status=status))

    def inventory(self):
        """Of every kind but events, the objects with `berth` in their name or namespace."""
        kinds = self.kubectl("api-resources", "--verbs=list,delete", "-o", "name").split()
        kinds = ",".join(each for each in kinds if each.partition(".")[0] != "events")
        columns = "custom-columns=:.kind,:.metadata.namespace,:.metadata.name"
        rows = self.kubectl("get", kinds, "-A", "--no-headers", "-o", columns).splitlines()
        return {tuple(row.split()) for row in rows if "berth" in row and MONITORING not in row}

    def get(self, *args, namespace=NAMESPACE):
        return json.loads(self.kubectl("-n", namespace, "get", *args, "-o", "json"))

    def upgrade(self, *flags, **values):
        repository, tag = self.image.rsplit(":", 1)
        values["image"] = {"repository": repository, "tag": tag}
        chart = ROOT / "charts/berth"
        self.helm("upgrade", "-i", "berth", chart, "-f", "-", *flags, input=json.dumps(values))

    def replicas(self):
        return {pod["metadata"]["name"]: pod for pod in self.get("pods", "-l", REPLICAS)["items"]}

    def ready(self):
        return {name for name, pod in self.replicas().items() if container(pod).get("ready")}

    def await_rollout(self):
        self.kubectl("-n", NAMESPACE, "rollout", "status", "deployment/berth", "--timeout=5m")
        until(lambda: len(self.replicas()) == len(self.ready()) == 2)

    def leader(self):
        lease = self.get("lease", "berth", namespace="kube-system")
        return lease["spec"].get("holderIdentity", "").partition("_")[0]

    def pod_spec(self, scheduler):
        workload = {
            "name": "sleep",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sleep", "3600"],
            "securityContext": {
                "runAsNonRoot": True,
                "allowPrivilegeEscalation": False,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
            },
        }
        spec = {"schedulerName": scheduler, "containers": [workload]}
        spec["terminationGracePeriodSeconds"] = 0
        return spec

    def create(self, api_version, kind, name, spec):
        item = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
        self.kubectl("-n", NAMESPACE, "create", "--validate=false", "-f-", input=json.dumps(item))

    def create_pod(self, name, scheduler="berth"):
        self.create("v1", "Pod", name, self.pod_spec(scheduler))

    def await_running(self, name):
        until(lambda: self.get("pod", name)["status"]["phase"] == "Running")

    def query(self, promql):
        """The values that the Prometheus of deploy/prometheus.yaml gives."""
        [pod] = self.get("pods", namespace=MONITORING)["items"]
        proxy = f"/api/v1/namespaces/{MONITORING}/pods/{pod['metadata']['name']}:9090/proxy"
        reply = self.kubectl("get", "--raw", f"{proxy}/api/v1/query?{urlencode({'query': promql})}")
        return [float(series["value"][1]) for series in json.loads(reply)["data"]["result"]]


def container(pod):
    return pod["status"].get("containerStatuses", [{}])[0]


@pytest.fixture(scope="module")
def release(pytestconfig):
    release = Release(pytestconfig.getoption("context"), pytestconfig.getoption("image"))
    # Whatever the suite removes at its end must be its own.
    for taken in (
        ("namespace", NAMESPACE, MONITORING),
        ("-n", "kube-system", "role/berth-lease-berth", "lease/berth"),
    ):
        found = release.kubectl("get", *taken, "--ignore-not-found", "-o", "name")
        assert not found, f"the suite needs a cluster without:\n{found}"

    release.kubectl("create", "namespace", NAMESPACE)
    try:
        level = "pod-security.kubernetes.io/enforce=restricted"
        release.kubectl("label", "namespace", NAMESPACE, level)
        release.kubectl("apply", "-f", ROOT / "deploy/prometheus.yaml")
        until(lambda: release.get("serviceaccounts")["items"] and release.get("cm")["items"])
        release.before = release.inventory()
        yield release
        # pytest shows this after a failure.
        print(release.kubectl("-n", NAMESPACE, "describe", "pods", "-l", REPLICAS))
        print(release.kubectl("-n", NAMESPACE, "logs", "--ignore-errors", "-l", REPLICAS))
    finally:
        release.helm("uninstall", "berth", "--ignore-not-found")
        release.kubectl("delete", "--ignore-not-found", "-f", ROOT / "deploy/prometheus.yaml")
        release.kubectl("delete", "namespace", NAMESPACE)
        release.kubectl("-n", "kube-system", "delete", "--ignore-not-found", "lease", "berth")


@contextmanager
def pods_arriving(release, prefix):
    """Creates pod after pod while the block runs, and requires that each gets a node."""
    stop = threading.Event()

    def arrive():
        waits = []
        while not stop.is_set():
            name = f"{prefix}-{len(waits)}"
            release.create_pod(name)
            created = time.monotonic()
            until(lambda name=name: release.get("pod", name)["spec"].get("nodeName"))
            waits.append(time.monotonic() - created)
            release.kubectl("-n", NAMESPACE, "delete", "pod", name, "--wait=false")
            stop.wait(0.2)
        return waits

    with ThreadPoolExecutor() as pool:
        arrivals = pool.submit(arrive)
        try:
            yield
        finally:
            stop.set()
    waits = arrivals.result()
    print(f"{len(waits)} pods arrived; the longest wait for a node was {max(waits):.1f} s")


@contextmanager
def clean_handovers(release):
    """Requires that the Lease changes hands, and that no successor has to wait for it to expire."""
    command = ["kubectl", "--context", release.context, "-n", "kube-system", "get", "lease/berth"]
    command += ["--watch", "-o", r'jsonpath={.spec.holderIdentity}{"\n"}']
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            seen = [watch.stdout.readline().strip()]
            yield
            until(lambda: release.leader() in release.ready())
            last = release.leader()
            assert not seen[0].startswith(last)
            while not seen[-1].startswith(last):
                line = watch.stdout.readline()
                assert line, "the watch ended"
                seen.append(line.strip())
        finally:
            watch.terminate()
    for before, after in itertools.pairwise(seen):
        assert before == after or not before or not after, f"{before} did not release the Lease"


def test_install(release):
    release.upgrade("--wait")
    release.await_rollout()
    until(lambda: release.leader() in release.ready())
    readyz = f"/api/v1/namespaces/{NAMESPACE}/pods/{release.leader()}:10251/proxy/readyz"
    assert release.kubectl("get", "--raw", readyz) == "ok"


def test_a_pod_is_scheduled_and_runs(release):
    release.create_pod("first")
    release.await_running("first")
    selector = "--field-selector=involvedObject.name=first,reason=Scheduled"
    [event] = until(lambda: release.get("events", selector)["items"])
    assert event["reportingComponent"] == "berth"


def test_prometheus_has_that_attempt(release):
    release.kubectl("-n", MONITORING, "rollout", "status", "deployment/prometheus", "--timeout=5m")
    ours = f'namespace="{NAMESPACE}"'
    until(lambda: sorted(release.query(f"berth_leader{{{ours}}}")) == [0, 1])
    scheduled = f'sum(scheduler_schedule_attempts_total{{{ours},result="scheduled"}})'
    until(lambda: release.query(scheduled) == [1])


def test_helm_test(release):
    release.helm("test", "berth")


def test_explain_says_why_a_pod_is_pending_and_the_kubelet_takes_its_advice(release):
    spec = release.pod_spec("berth")
    spec["containers"][0]["resources"] = {"requests": {"cpu": "1000"}}
    release.create("v1", "Pod", "too-big", spec)
    [condition] = until(lambda: release.get("pod", "too-big")["status"].get("conditions"))

    answer = release.ask("explain", "pod", "too-big")
    assert (answer["status"], answer["message"]) == ("unschedulable", condition["message"])
    assert "the installed Berth" in answer["policy"]

    patch = ("--type=json", "-p", json.dumps(answer["suggestions"][0]["patch"]))
    pod = json.dumps(release.get("pod", "too-big"))
    smaller = json.loads(release.kubectl("patch", "--local", "-f-", "-ojson", *patch, input=pod))
    release.create("v1", "Pod", "smaller", smaller["spec"])
    release.await_running("smaller")
    release.kubectl("-n", NAMESPACE, "delete", "pod", "too-big", "smaller")


def test_simulate_finds_what_would_block_a_node_pool_upgrade(release):
    node = release.get("pod", "first")["spec"]["nodeName"]
    upgrade = ("simulate", "--drain", node, "--rolling", "--surge=1")
    moves = {each["pod"]: each for each in release.ask(*upgrade)["placed"]}
    assert moves[f"{NAMESPACE}/first"]["node"] != node

    release.kubectl("-n", NAMESPACE, "label", "pod", "first", "app=first")
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "first"}}}
    release.create("policy/v1", "PodDisruptionBudget", "first", budget)
    until(lambda: release.get("pdb", "first")["status"]["currentHealthy"])
    [blocked] = release.ask(*upgrade, status=1)["drain"]["blocked"]
    assert blocked["pod"] == f"{NAMESPACE}/first"

    drain = ("drain", node, "--dry-run=server", "--force", "--pod-selector=app=first")
    with pytest.raises(AssertionError, match="violate the pod's disruption budget"):
        release.kubectl(*drain, "--timeout=3s")
    release.kubectl("-n", NAMESPACE, "delete", "pdb", "first")


def test_a_new_configuration_rolls_out_while_pods_arrive(release):
    old = release.ready()
    profiles = [{"schedulerName": "berth-second"}, {"schedulerName": "berth"}]
    with pods_arriving(release, "upgrade"), clean_handovers(release):
        release.upgrade(config={"profiles": profiles})
        release.await_rollout()
    assert not old & release.ready()
    release.create_pod("second", scheduler="berth-second")
    release.await_running("second")


def test_a_broken_configuration_leaves_the_old_replicas_working(release):
    old = release.ready()
    plugins = {"filter": {"enabled": [{"name": "NoSuchPlugin"}]}}
    release.upgrade(config={"profiles": [{"plugins": plugins}]})

    def last_words():
        ends = [container(pod).get("lastState", {}) for pod in release.replicas().values()]
        return "".join(end.get("terminated", {}).get("message", "") for end in ends)

    until(lambda: "NoSuchPlugin" in last_words())
    assert release.ready() == old

    # Even one that restarts after the kubelet has delivered the broken ConfigMap.
    standby = min(old - {release.leader()})
    release.kubectl("-n", NAMESPACE, "annotate", "pod", standby, "refresh=volumes")
    release.create_pod("despite")
    release.await_running("despite")
    stop = "import os, signal; os.kill(1, signal.SIGTERM)"
    release.kubectl("-n", NAMESPACE, "exec", standby, "--", "python", "-c", stop)
    until(lambda: container(release.replicas()[standby])["restartCount"] == 1)
    until(lambda: release.ready() == old)

    release.helm("rollback", "berth")
    release.await_rollout()
    assert release.ready() == old


def test_a_plugin_and_a_policy_need_no_new_image(release, tmp_path):
    (tmp_path / "closed.py").write_text(CLOSED)
    plugins = {"multiPoint": {"enabled": [{"name": "Cheapest"}, {"name": "Closed"}]}}
    release.upgrade(
        f"--set-file=plugins.cheapest={ROOT}/examples/plugins/cheapest.py",
        f"--set-file=plugins.closed={tmp_path}/closed.py",
        config={"profiles": [{"plugins": plugins}]},
        policies=["bin-packing"],
    )
    release.await_rollout()
    for name, scheduler in [("refused", "berth"), ("allowed", "berth"), ("packed", "berth-pack")]:
        release.create_pod(name, scheduler)
    release.await_running("allowed")
    release.await_running("packed")
    [condition] = until(lambda: release.get("pod", "refused")["status"].get("conditions"))
    assert "were closed to it" in condition["message"]
    local = [f"--plugins={tmp_path}", f"--plugins={ROOT}/examples/plugins/cheapest.py"]
    causes = release.ask("explain", "pod", "refused", *local)["causes"]
    assert "Closed" in [each["plugin"] for each in causes]
    release.kubectl("-n", NAMESPACE, "delete", "pod", "refused", "allowed", "packed")


def test_a_standby_takes_over_from_a_deleted_leader(release):
    with pods_arriving(release, "failover"), clean_handovers(release):
        release.kubectl("-n", NAMESPACE, "delete", "pod", release.leader())
        release.await_rollout()


def test_the_secure_port_takes_over_the_metrics(release):
    release.upgrade(metrics={"secure": {"enabled": True}})
    release.await_rollout()
    # From inside the pod, whose own account may not read metrics.
    statuses = """
import http.client as c, ssl
token = open("/var/run/secrets/kubernetes.io/serviceaccount/token").read()
plain = c.HTTPConnection("127.0.0.1", 10251)
secure = c.HTTPSConnection("127.0.0.1", 10259, context=ssl._create_unverified_context())
for port, headers in (plain, {}), (secure, {}), (secure, {"Authorization": "Bearer " + token}):
    port.request("GET", "/metrics", headers=headers)
    print(port.getresponse().status)
    port.close()
"""
    pod = min(release.ready())
    printed = release.kubectl("-n", NAMESPACE, "exec", pod, "--", "python", "-c", statuses)
    assert printed.split() == ["404", "401", "403"]


def test_uninstall_leaves_only_the_lease_and_the_pods_running(release):
    release.helm("uninstall", "berth", "--wait")
    until(lambda: not release.get("pods", "-l", "app.kubernetes.io/name=berth")["items"])
    workloads = {("Pod", NAMESPACE, name) for name in ("first", "second", "despite")}
    assert release.inventory() - release.before == workloads | {("Lease", "kube-system", "berth")}
    assert release.get("pod", "first")["status"]["phase"] == "Running"
    release.create_pod("afterwards", scheduler="default-scheduler")
    release.await_running("afterwards")
