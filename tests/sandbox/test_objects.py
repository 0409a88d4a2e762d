"""The calls that other tests build on."""

import pytest

from scheduler.kube.client import WRITES_IN_FLIGHT
from scheduler.kube.errors import ApiError
from scheduler.sandbox import SandboxError, free_port, manifests
from scheduler.sandbox.api import Api, concurrently
from tests.chart.helm import only, render


def names(items):
    return [item["metadata"]["name"] for item in items]


def test_nodes_are_ready_and_untainted_without_controllers(sandbox):
    sandbox.create(manifests.node("one"))
    node = sandbox.get("Node", "one")
    assert "taints" not in node["spec"]
    assert [(c["type"], c["status"]) for c in node["status"]["conditions"]] == [("Ready", "True")]


def test_objects_are_created_listed_patched_and_deleted(sandbox):
    pods = [manifests.pod(f"p{i:03}", labels={"odd": str(i % 2)}) for i in range(100)]
    assert names(sandbox.create_many(pods)) == names(pods)
    assert names(sandbox.list("Pod", labels="odd=1")) == names(pods[1::2])

    sandbox.patch("Pod", "p000", {"status": {"phase": "Running"}}, subresource="status")
    assert names(sandbox.list("Pod", fields="status.phase=Running")) == ["p000"]
    assert sandbox.kubectl("get", "pod", "p000", "-o=name") == "pod/p000\n"

    sandbox.delete("Pod", "p000")
    assert not sandbox.exists("Pod", "p000")
    assert sandbox.exists("Pod", "p001")


def test_a_manifests_status_is_kept(sandbox):
    sandbox.create(manifests.pod("done", nodeName="one") | {"status": {"phase": "Succeeded"}})
    assert sandbox.get("Pod", "done")["status"]["phase"] == "Succeeded"


def test_a_pod_can_name_a_priority_class_as_soon_as_that_is_created(sandbox):
    api = Api(sandbox.client)

    async def priority_given(value):
        name, kind = f"p{value}", {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
        await api.create(kind | {"metadata": {"name": name}, "value": value})
        return (await api.create(manifests.pod(name, priorityClassName=name)))["spec"]["priority"]

    # So many at once that the server's cache of them lags.
    assert sandbox.run(concurrently(priority_given, range(300))) == list(range(300))


def test_a_namespace_that_is_made_anew_takes_pods_at_once(sandbox):
    api = Api(sandbox.client)

    async def delete(name):
        return await api.request("DELETE", f"/api/v1/namespaces/{name}")

    async def made_anew(name):
        await api.create(manifests.namespace(name))
        emptied = await delete(name) | {"spec": {"finalizers": []}}
        await api.request("PUT", f"/api/v1/namespaces/{name}/finalize", emptied)
        await api.create(manifests.namespace(name))
        await api.create(manifests.pod("web", namespace=name))

    # So many at once that the server's cache of them lags.
    sandbox.run(concurrently(made_anew, (f"team-{n}" for n in range(400))))
    assert names(sandbox.list("Pod")) == ["web"] * 400

    sandbox.run(delete("team-0"))
    with pytest.raises(ApiError, match="being terminated"):
        sandbox.create(manifests.pod("late", namespace="team-0"))


def test_a_free_port_is_not_handed_out_twice():
    assert len({free_port() for _ in range(500)}) == 500


def test_failures_say_why(sandbox):
    with pytest.raises(ApiError, match="already exists"):
        sandbox.create_many([manifests.pod("twin")] * 2)
    with pytest.raises(SandboxError, match="no kind Teapot"):
        sandbox.list("Teapot")
    with pytest.raises(SandboxError, match="not found"):
        sandbox.kubectl("get", "pod", "absent")
    with pytest.raises(SandboxError, match="pod twin to be bound"):
        sandbox.wait_until_bound("twin", timeout=0.1)


def test_a_wipe_leaves_a_cluster_that_takes_the_same_objects_again(sandbox):
    held = manifests.pod("held", namespace="team", nodeName="one")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    roles = names(sandbox.list("ClusterRole"))
    definition = only(render({"podGroupCRD": {"enabled": True}}), "CustomResourceDefinition")
    for _ in range(2):
        sandbox.create(definition)
        sandbox.create(manifests.namespace("team"))
        sandbox.create_many([held, manifests.node("one"), manifests.deployment("web", 1)])
        sleeper = sandbox.start("sleep", ["sleep", "600"])
        sandbox.wipe()
        assert sandbox.list("CustomResourceDefinition") == []
        assert sandbox.list("Pod") + sandbox.list("Node") + sandbox.list("Deployment") == []
        assert not sandbox.exists("Namespace", "team")
        assert sleeper.popen.poll() is not None
    assert names(sandbox.list("ClusterRole")) == roles


def test_a_wipe_empties_a_namespace_before_it_goes(sandbox):
    """More pods than are removed at once, so that the namespace would overtake the last."""
    held = [manifests.pod(f"held-{n}", namespace="team") for n in range(3 * WRITES_IN_FLIGHT)]
    for pod in held:
        pod["metadata"]["finalizers"] = ["example.com/hold"]
    sandbox.create(manifests.namespace("team"))
    sandbox.create_many(held)
    sandbox.wipe()
    assert sandbox.list("Pod") == []
    assert not sandbox.exists("Namespace", "team")


def test_kube_scheduler_takes_a_configuration(sandbox):
    sandbox.create_many([manifests.node("one"), manifests.pod("web", schedulerName="peer")])
    peer = sandbox.start_kube_scheduler({"profiles": [{"schedulerName": "peer"}]}, verbosity=2)
    assert sandbox.wait_until_bound("web") == "one"
    sandbox.wait_for(lambda: "Successfully bound pod to node" in peer.log())


def test_objects_outlive_a_restart_of_the_api_server(sandbox):
    sandbox.create(manifests.node("one"))
    first = sandbox.api_server
    first.pause()
    sandbox.restart_api_server()
    assert sandbox.api_server.pid != first.pid
    assert sandbox.exists("Node", "one")
