"""The chart and deploy/ against a real API server."""

import pytest
import yaml

from scheduler.kube.errors import ApiError
from scheduler.sandbox import manifests, tools
from scheduler.sandbox.api import ignoring
from tests.chart import role
from tests.chart.helm import CHART, ROOT, Refused, only, render, run, template

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


@pytest.fixture
def helm(sandbox):
    for name in ("one", "two"):
        sandbox.create(manifests.namespace(name, RESTRICTED))

    def helm(*args, major=4):
        return run(tools.helm(major), "--kubeconfig", sandbox.kubeconfig, *args)

    return helm


def define_monitoring_kinds(sandbox):
    """Stand-ins for the Prometheus Operator's, which check nothing but the metadata."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        plural = f"{kind.lower()}s"
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
        sandbox.create(definition)

    def served():
        path = "/apis/monitoring.coreos.com/v1"
        with ignoring(404, 503):
            return len(sandbox.request("GET", path)["resources"]) == 2
        return False

    sandbox.wait_for(served, "discovery to show both kinds")


def create_replica(sandbox, deployment, name):
    """As the ReplicaSet controller would. Pod Security judges pods, not Deployments."""
    pod = deployment["spec"]["template"]
    metadata = pod["metadata"] | {"name": name, "namespace": deployment["metadata"]["namespace"]}

    def created():
        try:
            return sandbox.create(pod | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        except ApiError as error:
            if "no PriorityClass" not in str(error):
                raise
            return None

    return sandbox.wait_for(created, "admission to know the PriorityClass")


@pytest.mark.parametrize("major", [3, 4])
def test_install_upgrade_to_every_option_and_uninstall(sandbox, helm, major):
    define_monitoring_kinds(sandbox)
    notes = helm("install", "berth", CHART, "-n", "one", major=major)
    assert "schedulerName: berth" in notes
    replica = create_replica(sandbox, sandbox.get("Deployment", "berth", "one"), "default")
    assert replica["spec"]["priority"] == 1_000_000_000

    options = ROOT / "tests/chart/every-option.yaml"
    helm("upgrade", "berth", CHART, "-n", "one", "-f", options, major=major)
    create_replica(sandbox, sandbox.get("Deployment", "scheduler", "one"), "every-option")
    # Helm lets unknown fields pass, and leaves out the test pod.
    everything = template({}, "-f", options, namespace="one")
    sandbox.kubectl("apply", "--dry-run=server", "--validate=strict", "-f-", stdin=everything)

    helm("uninstall", "berth", "-n", "one", major=major)
    for kind in ("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "PriorityClass"):
        assert not sandbox.list(kind, labels="app.kubernetes.io/name=berth")


def test_two_releases_share_a_cluster_but_not_a_lease(helm):
    helm("install", "berth", CHART, "-n", "one")
    with pytest.raises(Refused, match="berth-lease-berth"):
        helm("install", "berth", CHART, "-n", "two")
    helm("install", "berth", CHART, "-n", "two", "--set", "schedulerName=batch")
    helm("install", "a" * 53, CHART, "-n", "two", "--set", "schedulerName=gpu")


def test_replicas_go_to_different_nodes(sandbox, helm):
    helm("install", "berth", CHART, "-n", "one")
    # By free room alone, both would go to the large one.
    sandbox.create_many([manifests.node("large", cpu="64"), manifests.node("small", cpu="1")])
    sandbox.start_kube_scheduler()
    nodes = set()
    for name in ("a", "b"):
        create_replica(sandbox, sandbox.get("Deployment", "berth", "one"), name)
        nodes.add(sandbox.wait_until_bound(name, "one"))
    assert nodes == {"large", "small"}


def test_the_role_reaches_no_secret_and_no_other_lease(sandbox, helm):
    helm("install", "berth", CHART, "-n", "one")

    def may(verb, resource, **attributes):
        attributes |= {"verb": verb, "resource": resource, "namespace": "kube-system"}
        return role.may(sandbox, "system:serviceaccount:one:berth", **attributes)

    sandbox.wait_for(lambda: may("update", "leases", group="coordination.k8s.io", name="berth"))
    sandbox.wait_for(lambda: may("list", "pods"))
    assert not may("update", "leases", group="coordination.k8s.io", name="kube-scheduler")
    assert not may("list", "secrets")
    assert not may("create", "pods")
    assert not may("patch", "nodes")


@pytest.mark.parametrize("file", ["berth.yaml", "prometheus.yaml", "samples.yaml"])
def test_the_plain_manifests_apply(sandbox, file):
    path = ROOT / "deploy" / file
    sandbox.kubectl("apply", "--validate=strict", "-f", path)
    deployment = only(list(yaml.safe_load_all(path.read_text())), "Deployment")
    deployment["metadata"].setdefault("namespace", "default")
    create_replica(sandbox, deployment, "replica")


def test_the_service_and_the_budget_select_the_replicas_alone(sandbox, helm):
    helm("install", "berth", CHART, "-n", "one")
    create_replica(sandbox, sandbox.get("Deployment", "berth", "one"), "replica")
    sandbox.create(only(render(namespace="one"), "Pod"))
    for selector in (
        sandbox.get("Service", "berth", "one")["spec"]["selector"],
        sandbox.get("PodDisruptionBudget", "berth", "one")["spec"]["selector"]["matchLabels"],
    ):
        pods = sandbox.list("Pod", labels=",".join(map("=".join, selector.items())))
        assert [pod["metadata"]["name"] for pod in pods] == ["replica"]
