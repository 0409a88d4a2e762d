"""The webhook, through the real API server's admission."""

import http.client
import ssl
import subprocess
import sys

import pytest

from scheduler.kube.errors import ApiError
from scheduler.sandbox import manifests
from tests.controller.release import WEBHOOKS, Release, default_pod, route, scheduler_for

DEFAULT = "default-scheduler"
MISSED = "berth_routing_missed_pods"


def exempt_pods(namespace):
    daemon = default_pod("daemon", namespace)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1"}
    daemon["metadata"]["ownerReferences"] = [owner | {"controller": True}]
    return [
        daemon,
        default_pod("opted-out", namespace, labels={"berth.scheduler/route": "false"}),
        default_pod("own", namespace, labels={"app.kubernetes.io/name": "berth"}),
        default_pod("pinned", namespace, nodeName="a"),
        default_pod("claims", namespace, resourceClaims=[{"name": "a", "resourceClaimName": "a"}]),
    ]


def scheduler_of(pod):
    return pod["spec"]["schedulerName"]


def test_which_pods_are_routed(sandbox, release):
    controller = release.start()
    release.send_calls_to(controller)
    for name in ("berth", "berth-pack", "not-served"):
        route(sandbox, name, name)

    for namespace, expected in {
        "berth": "berth",
        "berth-pack": "berth-pack",
        "not-served": DEFAULT,
        "default": DEFAULT,
    }.items():
        assert scheduler_of(sandbox.create(default_pod("web", namespace))) == expected
    assert scheduler_of(sandbox.create(default_pod("a", "berth", schedulerName="own"))) == "own"
    for pod in exempt_pods("berth"):
        assert scheduler_of(sandbox.create(pod)) == DEFAULT, pod["metadata"]["name"]

    assert scheduler_for(sandbox, "berth-pack") == "berth-pack"
    assert controller.metric("berth_routed_pods_total", profile="berth-pack") == 1

    # A pod that is wrong gets the API server's own words, and no caller upsets the webhook.
    with pytest.raises(ApiError, match=r"spec\.containers: Required value"):
        sandbox.create(default_pod("empty", "berth", containers=None))
    unverified = ssl._create_unverified_context()
    for body in ("", "{}", "[]", "[" * 100_000):
        call = http.client.HTTPSConnection("127.0.0.1", controller.webhook_port, context=unverified)
        call.request("POST", "/berth", body)
        assert call.getresponse().status == 400
        call.close()
    assert "Traceback" not in controller.log()
    assert controller.stop() == 0


def test_pods_are_created_without_it_and_counted_as_missed(sandbox, release):
    controller = release.start()
    release.send_calls_to(controller)
    route(sandbox, "team", "berth")
    route(sandbox, "theirs", "another-release")
    sandbox.create(default_pod("routed", "team"))

    controller.pause()  # the worst way to be down: it accepts connections and says nothing
    assert scheduler_of(sandbox.create(default_pod("while-hung", "team"))) == DEFAULT
    controller.kill()
    sandbox.create_many([*exempt_pods("team"), default_pod("other", "theirs")])
    assert scheduler_of(sandbox.create(default_pod("while-gone", "team"))) == DEFAULT
    binding = {"metadata": {"name": "while-gone"}, "target": {"name": "a"}}
    sandbox.request("POST", "/api/v1/namespaces/team/pods/while-gone/binding", binding)

    controller = release.start()
    sandbox.wait_for(lambda: controller.metric(MISSED, routed_namespace="team") == 2)
    sandbox.delete("Pod", "while-hung", "team")
    sandbox.wait_for(lambda: controller.metric(MISSED) == 1)
    sandbox.patch("Namespace", "team", {"metadata": {"labels": {"berth.scheduler/name": None}}})
    sandbox.wait_for(lambda: '"team"' not in controller.get("/metrics")[1])


def test_two_releases_each_route_their_own_and_leave_nothing(sandbox, release):
    batch = Release(sandbox, {"schedulerName": "batch"}, "batch-system")
    for each, name in ((release, "berth"), (batch, "batch")):
        each.send_calls_to(each.start())
        route(sandbox, name, name)
    assert [scheduler_for(sandbox, name) for name in ("berth", "batch")] == ["berth", "batch"]

    batch.helm("uninstall", "berth")
    sandbox.wait_for(lambda: scheduler_for(sandbox, "batch") == DEFAULT)
    assert scheduler_for(sandbox, "berth") == "berth"
    assert not sandbox.list("Secret", "batch-system")
    assert [each["metadata"]["name"] for each in sandbox.list(WEBHOOKS)] == [release.webhooks]


def test_a_labelled_namespaces_deployment_is_scheduled_by_berth(sandbox, release):
    release.send_calls_to(release.start())
    account = sandbox.kubeconfig_for(service_account="berth", namespace=release.namespace)
    sandbox.start_berth(kubeconfig=account)  # and no other scheduler
    manager = [sandbox.programs / "kube-controller-manager", f"--kubeconfig={sandbox.kubeconfig}"]
    manager += ["--controllers=deployment,replicaset", "--secure-port=0", "--leader-elect=false"]
    sandbox.start("manager", manager)
    sandbox.create(manifests.node("a"))
    route(sandbox, "team", "berth")
    sandbox.create(manifests.deployment("web", 3, namespace="team", schedulerName=None))
    sandbox.wait_for(lambda: len(sandbox.list("Pod", "team", fields="spec.nodeName=a")) == 3)


def test_a_port_in_use_is_one_line(sandbox):
    flags = ["--port=0", f"--webhook-port={sandbox.port}"]
    controller = sandbox.start(
        "controller", [sys.executable, "-m", "scheduler", "controller", *flags]
    )
    assert controller.wait() == 1
    [line] = controller.log().splitlines()
    assert line.startswith(f"Error: cannot listen on 127.0.0.1 port {sandbox.port}")


def test_no_other_command_loads_kopf():
    check = "import sys, scheduler.cli; assert 'kopf' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_login_in_the_servers_address_stays_out_of_the_log(sandbox, release):
    server = sandbox.server.replace("//", "//ann:hunter2@")
    controller = release.start(
        f"--kubeconfig={sandbox.kubeconfig_for('ann', server=server)}", wait=False
    )
    sandbox.wait_for(lambda: '"kopf"' in controller.log(), "kopf to be refused")
    assert "hunter2" not in controller.log()
