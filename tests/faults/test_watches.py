"""Watches that break, expire, fall silent or are refused."""

import sys

from scheduler.testing import make_node, make_pod
from tests.faults.proxy import BINDINGS, POD_LIST, POD_WATCH, Hold, answer
from tests.faults.running import logged, shows, start_behind


def test_what_vanished_or_was_replaced_during_a_gap_is_found_by_the_relist(sandbox, proxy):
    sandbox.create_many(make_node(name, cpu=2) for name in ("a", "doomed"))
    sandbox.create_many(make_pod(name, cpu=1, node="a") for name in ("gone", "replaced"))
    berth = start_behind(sandbox, proxy)
    refusing = proxy.on("GET /api/v1/(pods|nodes)", answer(503))
    proxy.cut("GET /api/v1/(pods|nodes)")
    sandbox.wait_for(lambda: "nodes: injected" in berth.get("/readyz")[1])

    sandbox.delete("Node", "doomed")
    for name in ("gone", "replaced"):
        sandbox.delete("Pod", name)
    sandbox.create(make_pod("replaced", cpu=2))
    for watch in (POD_WATCH, "GET /api/v1/nodes.*watch="):
        proxy.on(watch, answer(410), times=1)
    refusing.lift()

    assert sandbox.wait_until_bound("replaced") == "a"
    assert berth.metric("scheduler_cache_size", type="nodes") == 1
    assert berth.metric("scheduler_cache_size", type="pods") == 1


def test_a_refused_watch_is_reported_and_waited_out(sandbox, proxy):
    sandbox.create(make_node("a"))
    berth = start_behind(sandbox, proxy)
    for status in (403, 429, 500):
        refusing = proxy.on(POD_WATCH, answer(status, body=f'{{"message": "no {status}"}}'))
        proxy.cut(POD_WATCH)
        sandbox.wait_for(lambda s=status: berth.get("/readyz") == (503, f"pods: no {s}"))
        assert logged(berth, "cannot watch pods; scheduling is paused", error=f"no {status}")
        assert berth.get("/livez")[0] == 200
        refusing.lift()
    sandbox.create(make_pod("web"))

    assert sandbox.wait_until_bound("web") == "a"
    sandbox.wait_for(berth.ready)
    assert logged(berth, "watching pods again")


def test_silent_connections_are_all_replaced_after_one_timeout(sandbox, proxy):
    sandbox.create(make_node("a"))
    berth = start_behind(sandbox, proxy, "--watch-timeout=3s")
    together = Hold()  # so that the pool fills with connections
    binds = proxy.on(BINDINGS, together)
    sandbox.create_many(make_pod(f"early-{n}") for n in range(20))
    sandbox.wait_for(lambda: len(binds.calls) == 20)
    together.release()
    sandbox.wait_for(lambda: len(sandbox.list("Event", fields="reason=Scheduled")) == 20)

    proxy.silence()
    sandbox.create(make_pod("web"))
    assert sandbox.wait_until_bound("web") == "a"
    assert not logged(berth, "a bind may or may not have landed", pod="default/web")


def test_watches_keep_to_their_own_connections(sandbox, proxy):
    """Otherwise each connection in turn would grow a watch's buffers, and keep them."""
    sandbox.create(make_node("a"))
    others, watches = proxy.on(""), proxy.on("GET .*watch=true")
    start_behind(sandbox, proxy, "--watch-timeout=1s")
    first = len(watches.calls)
    sandbox.create_many(make_pod(f"pod-{n}") for n in range(20))
    sandbox.wait_for(lambda: len(watches.calls) > 2 * first)
    assert not {each.connection for each in watches.calls} & {e.connection for e in others.calls}


def test_nothing_is_bound_until_a_slow_list_has_counted_every_pod(sandbox, proxy):
    sandbox.create_many([make_node("a", cpu=1), make_pod("first", cpu=1)])
    sandbox.create(make_pod("placed", cpu=1, node="a"))
    slow = Hold()

    async def one_by_one(call):
        call.query["limit"] = "1"
        return await (slow(call) if "continue" in call.query else call.relay())

    pages = proxy.on(POD_LIST, one_by_one)
    berth = start_behind(sandbox, proxy, wait=False)
    sandbox.wait_for(lambda: len(pages.calls) == 2)
    sandbox.wait_for(lambda: berth.get("/readyz") == (503, "pods: listing"))
    assert berth.metric("scheduler_pending_pods", queue="active") == 1
    slow.release()

    shows(sandbox, "first", "Insufficient cpu")


def test_optional_kinds_that_are_absent_or_forbidden_stop_only_pods_that_need_them(sandbox, proxy):
    sandbox.create_many([make_node("a", cpu=1), make_pod("plain", cpu=1)])
    proxy.on("GET /apis/storage.k8s.io/|GET .*/daemonsets", answer(404))
    forbidden = proxy.on("GET /apis/policy/", answer(403))
    berth = start_behind(sandbox, proxy)

    assert sandbox.wait_until_bound("plain") == "a"
    assert logged(berth, "cannot watch csinodes; pods that need them stay pending")
    sandbox.create(make_pod("urgent", cpu=1, priorityClassName="system-node-critical"))
    shows(sandbox, "urgent", "PodDisruptionBudgets cannot be listed")
    forbidden.lift()
    sandbox.wait_for(lambda: logged(berth, "preempted", pod="default/plain"))


def test_a_watcher_that_dies_ends_the_process(sandbox):
    script = (
        "from scheduler.cli import main; from scheduler.kube.informer import Informer; "
        "Informer._handle = lambda *_: 1 / 0; main()"
    )
    command = [sys.executable, "-c", script, "run", "--port=0", "--leader-elect=false"]
    process = sandbox.start("berth", command)
    sandbox.wait_for(lambda: '"ready"' in process.log() or process.popen.poll())
    sandbox.create(make_node("a"))

    assert process.wait() != 0
    assert "ZeroDivisionError" in process.log()


def test_killing_the_api_server_during_a_burst_over_commits_nothing(sandbox, proxy):
    sandbox.create_many(make_node(f"n{n}", cpu=2) for n in range(5))
    sandbox.create_many(make_pod(f"p{n}", cpu="100m") for n in range(130))
    proxy.on(BINDINGS, Hold(replies=True, hang_up=True), times=10)
    binds = proxy.on(BINDINGS, times=20)
    berth = start_behind(sandbox, proxy, wait=False)
    sandbox.wait_for(lambda: len(binds.calls) == 20)
    sandbox.api_server.kill()
    sandbox.wait_for(lambda: berth.get("/readyz")[0] == 503)
    sandbox.restart_api_server()

    sandbox.wait_for(lambda: berth.metric("scheduler_pending_pods", queue="unschedulable") == 30)
    sandbox.wait_for(lambda: len(sandbox.list("Pod", fields="spec.nodeName=")) == 30)
    nodes = [pod["spec"]["nodeName"] for pod in sandbox.list("Pod", fields="spec.nodeName!=")]
    assert {nodes.count(f"n{n}") for n in range(5)} == {20}
