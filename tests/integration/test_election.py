"""Two replicas and their Lease."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread

import pytest

from scheduler.testing import make_node, make_pod
from tests.faults.proxy import BINDINGS, LEASE, POD_LIST, POD_WATCH, Hold, answer
from tests.faults.running import NO_SWEEP, logged, shows

SHORT = (
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=500ms",
)
ENDLESS = ("--leader-elect-lease-duration=1h", "--leader-elect-renew-deadline=50m")


def leads(berth):
    return berth.metric("berth_leader") == 1


@pytest.fixture
def start(sandbox):
    def start(timing, proxy=None):
        return sandbox.start_berth(NO_SWEEP, *timing, kubeconfig=proxy and proxy.kubeconfig())

    sandbox.create(make_node("a", cpu=1))
    return start


def test_a_clean_stop_hands_over_to_a_standby_that_first_catches_up(sandbox, proxy, start):
    leader = start(ENDLESS)
    sandbox.create(make_pod("second", cpu=1, nodeSelector={"open": "yes"}))
    shows(sandbox, "second", "node affinity/selector")
    blind = proxy.on(POD_WATCH, lambda call: call.relay(pieces=lambda chunk: []))
    standby = start(ENDLESS, proxy)
    leases = sandbox.list("Lease", "kube-system", fields="metadata.name=berth")
    assert len(leases) == 1
    assert not sandbox.exists("Lease", "kube-scheduler", "kube-system")
    assert (leads(leader), leads(standby)) == (True, False)

    # As far as the standby has seen, the node is empty and the second pod fits it.
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_until_bound("first")
    sandbox.patch("Node", "a", {"metadata": {"labels": {"open": "yes"}}})
    blind.lift()
    slow = Hold()
    lists = proxy.on(POD_LIST, slow)
    assert leader.stop() == 0
    sandbox.wait_for(lambda: lists.calls and standby.get("/readyz") == (503, "pods: listing"))
    assert leads(standby)
    slow.release()

    shows(sandbox, "second", "Insufficient cpu")
    sandbox.delete("Pod", "first")
    assert sandbox.wait_until_bound("second") == "a"


def test_a_stopping_leader_keeps_the_lease_until_its_binds_are_settled(sandbox, proxy, start):
    leader, slow = start(ENDLESS, proxy), Hold()
    binds = proxy.on(BINDINGS, slow)
    sandbox.create(make_pod("first"))
    sandbox.wait_for(lambda: binds.calls)
    leader.popen.terminate()
    sandbox.wait_for(lambda: leader.get("/readyz") == (503, "stopping"))
    assert sandbox.get("Lease", "berth", "kube-system")["spec"]["holderIdentity"]
    slow.release()

    assert leader.wait() == 0
    assert sandbox.node_of("first") == "a"
    assert not sandbox.get("Lease", "berth", "kube-system")["spec"]["holderIdentity"]


def test_the_lease_is_released_although_a_last_renewal_lands_late(sandbox, proxy, start):
    leader, renewal, release = start(ENDLESS, proxy), Hold(), Hold()
    renewals = proxy.on("PUT .*/leases/", renewal, times=1)
    sandbox.wait_for(lambda: renewals.calls)
    releases = proxy.on("PUT .*/leases/", release, times=1)
    leader.popen.terminate()
    sandbox.wait_for(lambda: releases.calls)
    renewal.release()
    sandbox.wait_for(lambda: renewals.calls[0].status == 200)
    release.release()

    assert leader.wait() == 0
    assert not sandbox.get("Lease", "berth", "kube-system")["spec"]["holderIdentity"]


def test_a_paused_leader_wakes_as_a_standby_and_takes_over_after_a_kill(sandbox, proxy, start):
    old, new = start(SHORT, proxy), start(SHORT)
    sandbox.wait_for(lambda: leads(old) or leads(new))
    old.pause()
    writes = proxy.on("(POST|PATCH|DELETE) /api/v1/")
    sandbox.create(make_pod("first", cpu=1))  # it waits in the paused leader's watch
    sandbox.wait_until_bound("first")
    old.resume()

    sandbox.wait_for(lambda: logged(old, "lost the Lease"))
    assert not writes.calls
    new.kill()
    sandbox.create(make_pod("second"))
    assert sandbox.wait_until_bound("second") == "a"


def test_a_leader_that_cannot_renew_starts_no_write_and_recovers(sandbox, proxy, start):
    leader, throttled = start(SHORT, proxy), Hold()

    async def try_again_later(call):
        await throttled.wait()
        return await answer(429, headers={"Retry-After": "0"})(call)

    binds = proxy.on(BINDINGS, try_again_later, times=1)
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: binds.calls)
    failing = proxy.on(LEASE, answer(500))
    sandbox.wait_for(lambda: leader.get("/readyz") == (503, "lease: injected"))
    assert not leads(leader)

    writes = proxy.on("(POST|PATCH|DELETE) /api/v1/")
    throttled.release()
    sandbox.create(make_pod("second"))
    tries = len(failing.calls)
    sandbox.wait_for(lambda: len(failing.calls) > tries + 3)
    assert not writes.calls

    failing.lift()
    assert [sandbox.wait_until_bound(pod) for pod in ("first", "second")] == ["a", "a"]


def test_a_standby_waits_out_a_lease_that_was_deleted_under_its_holder(sandbox, proxy, start):
    spec = {"holderIdentity": "elsewhere", "leaseDurationSeconds": 3600}
    metadata = {"name": "berth", "namespace": "kube-system"}
    kind = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
    sandbox.create(kind | {"metadata": metadata, "spec": spec})
    standby = start(SHORT, proxy)
    sandbox.delete("Lease", "berth", "kube-system")

    reads = proxy.on("GET .*/leases/berth")
    sandbox.wait_for(lambda: len(reads.calls) > 2 or leads(standby))
    assert not leads(standby)


def test_a_decision_from_before_the_lease_was_lost_is_dropped(sandbox, proxy, start, tmp_path):
    asked, may_answer = Event(), Event()

    class SlowExtender(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            asked.set()
            may_answer.wait(120)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"NodeNames": ["a"]}')

    with HTTPServer(("127.0.0.1", 0), SlowExtender) as server:
        Thread(target=server.handle_request, daemon=True).start()
        extender = {"urlPrefix": f"http://127.0.0.1:{server.server_port}", "filterVerb": "filter"}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "extenders": [extender | {"nodeCacheCapable": True, "httpTimeout": "2m"}],
        }
        (tmp_path / "config.json").write_text(json.dumps(config))
        leader = start([*SHORT, f"--config={tmp_path / 'config.json'}"], proxy)
        sandbox.create(make_pod("first", cpu=1))
        assert asked.wait(60)
        failing = proxy.on(LEASE, answer(500))
        sandbox.wait_for(lambda: not leads(leader))
        sandbox.create(make_pod("by-another-leader", cpu=1, node="a"))
        failing.lift()
        sandbox.wait_for(lambda: leads(leader))
        may_answer.set()

        shows(sandbox, "first", "Insufficient cpu")
