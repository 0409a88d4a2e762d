"""A release on a sandbox, whose controller runs on loopback with the chart's flags and role."""

import json
import sys

from scheduler.sandbox import manifests, tools
from scheduler.sandbox.berth import Berth
from scheduler.sandbox.processes import free_port
from tests.chart.helm import CHART, run
from tests.chart.role import may

NAME = "berth-controller"
WEBHOOKS = "MutatingWebhookConfiguration"


class Release:
    def __init__(self, sandbox, values, namespace="berth-system"):
        self.sandbox, self.values, self.namespace = sandbox, values, namespace
        self.webhooks = f"{NAME}.{namespace}"
        level = {"pod-security.kubernetes.io/enforce": "restricted"}
        sandbox.create(manifests.namespace(namespace, level))
        self.upgrade()
        # No kube-proxy runs. The API server still checks the certificate for the Service's name.
        loopback = {"type": "ExternalName", "externalName": "127.0.0.1"}
        sandbox.patch("Service", NAME, {"spec": loopback}, namespace)
        sandbox.wait_for(self.may_read_secret)

    def may_read_secret(self):
        user = f"system:serviceaccount:{self.namespace}:{NAME}"
        secret = {"resource": "secrets", "namespace": self.namespace, "name": NAME}
        return may(self.sandbox, user, verb="get", **secret)

    def helm(self, *args, major=4, input=None):
        cluster = ("--kubeconfig", self.sandbox.kubeconfig, "-n", self.namespace)
        return run(tools.helm(major), *cluster, *args, input=input)

    def upgrade(self, major=4, **values):
        values = json.dumps(self.values | values)
        self.helm("upgrade", "-i", "berth", CHART, "-f", "-", major=major, input=values)

    def start(self, *flags, wait=True):
        """One more replica."""
        pod = self.sandbox.get("Deployment", NAME, self.namespace)["spec"]["template"]["spec"]
        account = self.sandbox.kubeconfig_for(
            service_account=pod["serviceAccountName"], namespace=self.namespace
        )
        port, webhook_port = free_port(), free_port()
        command = [sys.executable, "-m", "scheduler", *pod["containers"][0]["args"]]
        command += ["--bind-address=127.0.0.1", f"--port={port}", f"--webhook-port={webhook_port}"]
        process = self.sandbox.start("controller", [*command, f"--kubeconfig={account}", *flags])
        replica = Berth(process.popen, process.log_path, port)
        replica.webhook_port = webhook_port
        if wait:
            self.sandbox.wait_for(replica.ready, "the controller to be ready")
        return replica

    def send_calls_to(self, replica):
        """What the Service would do. Returns once that replica answers under every name."""
        names = [each["name"] for each in self.sandbox.get(WEBHOOKS, self.webhooks)["webhooks"]]
        address = {"service": {"port": replica.webhook_port}}
        patch = {"webhooks": [{"name": name, "clientConfig": address} for name in names]}
        self.sandbox.kubectl("patch", WEBHOOKS, self.webhooks, "-p", json.dumps(patch))
        profile = names[0].partition(".")[0]
        namespace = route(self.sandbox, f"probe-{replica.webhook_port}", profile)

        def answered():
            pod = default_pod("", namespace)
            pod["metadata"]["generateName"] = "probe-"
            self.sandbox.delete("Pod", self.sandbox.create(pod)["metadata"]["name"], namespace)
            return replica.metric("berth_routed_pods_total")

        self.sandbox.wait_for(answered, "the API server to call this replica")

    def secret(self):
        return self.sandbox.get("Secret", NAME, self.namespace).get("data", {})

    def bundles(self):
        webhooks = self.sandbox.get(WEBHOOKS, self.webhooks)["webhooks"]
        return {each["clientConfig"].get("caBundle") for each in webhooks}


def route(sandbox, namespace, scheduler_name):
    sandbox.create(manifests.namespace(namespace, {"berth.scheduler/name": scheduler_name}))
    return namespace


def default_pod(name, namespace, **options):
    return manifests.pod(name, namespace=namespace, **{"schedulerName": None, **options})


def scheduler_for(sandbox, namespace):
    """Which scheduler a new pod would get there."""
    path = f"/api/v1/namespaces/{namespace}/pods"
    trial = sandbox.client.request(
        "POST", path, default_pod("trial", namespace), query={"dryRun": "All"}
    )
    return json.loads(sandbox.run(trial))["spec"]["schedulerName"]
