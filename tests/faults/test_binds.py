"""Binds and status writes that are refused, lost, late or answered wrongly."""

import pytest

from scheduler.sandbox import manifests
from scheduler.sandbox.processes import free_port
from scheduler.testing import make_node, make_pod
from tests.faults.proxy import BINDINGS, POD_WATCH, Hold, answer, lose_reply, lose_request
from tests.faults.running import forbid, is_refused, logged, shows, start_behind
from tests.integration.looking import condition, events

STATUSES = "PATCH .*/status"
FIRST_BINDING = "POST .*/pods/first/binding"


@pytest.fixture
def one_slot(sandbox, proxy):
    """Berth, and a node with room for one of the pods that the tests create."""
    sandbox.create(make_node("a", cpu=1))
    return start_behind(sandbox, proxy)


def test_a_bind_that_landed_keeps_its_room_whatever_the_reply(sandbox, proxy):
    replies = {
        "lost": lose_reply,
        "broken": answer(500, lands=True),
        "gateway": answer(504, lands=True, body="<html>timeout</html>"),
        "garbled": answer(201, lands=True, body="not what a client's model expects"),
    }
    sandbox.create(make_node("a", cpu=len(replies)))
    berth = start_behind(sandbox, proxy)
    statuses = proxy.on(STATUSES)
    for name, fault in replies.items():
        proxy.on(f"POST .*/pods/{name}/binding", fault)
        sandbox.create(make_pod(name, cpu=1))
    sandbox.create(make_pod("extra", cpu=1))

    for name in replies:
        sandbox.wait_for(lambda name=name: events(sandbox, name, "Scheduled"))
        assert not events(sandbox, name, "FailedScheduling")
    shows(sandbox, "extra", "Insufficient cpu")
    assert all("/extra/" in call.line for call in statuses.calls)
    assert berth.metric("scheduler_schedule_attempts_total", result="error") == 0


def test_a_late_reply_holds_the_room_and_no_other_pod(sandbox, proxy, one_slot):
    late = Hold()
    binds = proxy.on(FIRST_BINDING, late)
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: binds.calls)
    sandbox.create_many([make_pod("second", cpu=1), make_pod("tiny")])

    shows(sandbox, "second", "Insufficient cpu")
    assert sandbox.wait_until_bound("tiny") == "a"
    late.release()
    assert sandbox.wait_until_bound("first") == "a"


def test_binds_that_hang_in_one_namespace_stop_no_other(sandbox, proxy):
    """There are more of them than any limit allows, and they are first in line."""
    count, webhook = 450, Hold()
    sandbox.create_many([make_node("a", cpu=1, pods=500), manifests.namespace("slow")])
    sandbox.create_many(
        make_pod(f"hung-{n}", namespace="slow", priorityClassName="system-node-critical")
        for n in range(count)
    )
    sandbox.create_many(make_pod(f"web-{n}") for n in range(10))
    hung = proxy.on("POST .*/slow/.*/binding", webhook)
    berth = start_behind(sandbox, proxy)

    sandbox.wait_for(lambda: len(logged(berth, "bound")) == 10)
    assert not any(call.status for call in hung.calls)
    assert len({call.line for call in hung.calls}) < 200
    assert logged(berth, "binds hang; holding back the namespace's pods", namespace="slow")

    webhook.release()
    sandbox.wait_for(lambda: len(logged(berth, "bound")) == count + 10)
    assert berth.metric("scheduler_pod_scheduling_attempts_sum") < count + 200


def test_a_bind_held_up_on_its_way_cannot_land_once_its_room_is_given_away(
    sandbox, proxy, one_slot
):
    """The server must honour the resourceVersion in a Binding."""
    held, status_writes = Hold(hang_up=True), Hold()
    binds = proxy.on(FIRST_BINDING, held)
    fences = proxy.on("PATCH .*/first/status", status_writes)
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: fences.calls)
    sandbox.create(make_pod("second", cpu=1))
    shows(sandbox, "second", "Insufficient cpu")  # any of those binds could still land

    status_writes.release()
    assert sandbox.wait_until_bound("second") == "a"
    held.release()
    sandbox.wait_for(lambda: all(call.status for call in binds.calls))
    assert {call.status for call in binds.calls} == {409}
    assert sandbox.node_of("first") is None


def test_a_bind_that_lands_while_berth_is_giving_up_counts_as_bound(sandbox, proxy, one_slot):
    held, status_writes = Hold(hang_up=True), Hold()
    proxy.on(FIRST_BINDING, held)
    fences = proxy.on("PATCH .*/first/status", status_writes)
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: fences.calls)
    sandbox.create(make_pod("second", cpu=1))
    held.release()
    sandbox.wait_until_bound("first")
    status_writes.release()

    sandbox.wait_for(lambda: events(sandbox, "first", "Scheduled"))
    assert condition(sandbox, "first")["status"] == "True"
    shows(sandbox, "second", "Insufficient cpu")


def test_lost_throttled_and_refused_writes_are_tried_again(sandbox, proxy, one_slot):
    proxy.on(FIRST_BINDING, answer(403), times=1)
    proxy.on(FIRST_BINDING, answer(429, headers={"Retry-After": "0"}), times=3)
    proxy.on("PATCH .*/second/status", answer(500), times=2)
    proxy.on("PATCH .*/second/status", lose_request, times=1)
    proxy.on("POST .*/events", answer(503), times=1)
    sandbox.create_many([make_pod("first", cpu=1), make_pod("second", cpu=2)])

    assert sandbox.wait_until_bound("first") == "a"
    assert one_slot.metric("scheduler_schedule_attempts_total", result="error") == 1
    assert one_slot.metric("scheduler_queue_incoming_pods_total", queue="backoff") == 1
    assert shows(sandbox, "second", "Insufficient cpu")["reason"] == "Unschedulable"
    for pod in ("first", "second"):
        sandbox.wait_for(lambda pod=pod: events(sandbox, pod, "FailedScheduling"))


def _broken_webhook(sandbox):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {
        "name": "broken.example.com",
        "clientConfig": {"url": f"https://127.0.0.1:{free_port()}"},
        "rules": [rule | {"resources": ["pods/binding"]}],
        "matchConditions": [{"name": "first", "expression": "request.name == 'first'"}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    kind = {"apiVersion": "admissionregistration.k8s.io/v1"}
    kind["kind"] = "ValidatingWebhookConfiguration"
    sandbox.create(kind | {"metadata": {"name": "broken"}, "webhooks": [webhook]})
    return "failed calling webhook"


def _policy(sandbox):
    forbid(sandbox, "CREATE", "pods/binding", "first")
    return "against policy"


@pytest.mark.parametrize("deny", [_policy, _broken_webhook], ids=["4xx", "5xx"])
def test_a_pod_whose_bind_is_always_denied_says_why_and_leaves_the_room(sandbox, proxy, deny):
    words = deny(sandbox)
    urgent = make_pod("first", cpu=1, priorityClassName="system-node-critical")
    urgent["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
    sandbox.create_many([make_node("a", cpu=1), urgent])
    binding = {"metadata": {"name": "first"}, "target": {"name": "a"}}
    path = "/api/v1/namespaces/default/pods/first/binding"
    sandbox.wait_for(lambda: is_refused(sandbox, "POST", path, binding, words))
    start_behind(sandbox, proxy)
    sandbox.patch("Pod", "first", {"spec": {"schedulingGates": None}})

    assert shows(sandbox, "first", words)["reason"] == "SchedulerError"
    sandbox.create(make_pod("second", cpu=1, priorityClassName="system-node-critical"))
    assert sandbox.wait_until_bound("second") == "a"


def test_writes_meant_for_a_pod_do_not_reach_its_successor(sandbox, proxy, one_slot):
    held = Hold()
    writes = proxy.on(f"{BINDINGS}|{STATUSES}", held, times=2)
    sandbox.create_many([make_pod("first", cpu=1), make_pod("large", cpu=2)])
    sandbox.wait_for(lambda: len(writes.calls) == 2)
    for name in ("first", "large"):
        sandbox.delete("Pod", name)
        sandbox.create(make_pod(name, schedulerName="another"))
    held.release()
    sandbox.wait_for(lambda: all(call.status for call in writes.calls))

    sandbox.create(make_pod("second", cpu=1))
    assert sandbox.wait_until_bound("second") == "a"
    assert sandbox.node_of("first") is None
    assert (condition(sandbox, "first"), condition(sandbox, "large")) == (None, None)


def test_a_pod_that_was_annotated_on_the_way_is_bound_without_an_error(sandbox, proxy, one_slot):
    held = Hold()
    binds = proxy.on(BINDINGS, held, times=1)
    sandbox.create(make_pod("first", cpu=1))
    sandbox.wait_for(lambda: binds.calls)
    sandbox.patch("Pod", "first", {"metadata": {"annotations": {"seen": "yes"}}})
    held.release()

    sandbox.wait_for(lambda: logged(one_slot, "bound"))
    assert binds.calls[0].status == 409
    assert not logged(one_slot, "attempt failed")


def test_binds_that_the_watch_has_not_shown_still_count(sandbox, proxy):
    sandbox.create_many([make_node("a", cpu=1), make_pod("first", cpu=1), make_pod("next", cpu=1)])
    proxy.on(POD_WATCH, lambda call: call.relay(pieces=lambda chunk: []))
    proxy.on(BINDINGS, lose_reply)
    berth = start_behind(sandbox, proxy)
    sandbox.wait_for(lambda: logged(berth, "bound"))
    sandbox.patch("Node", "a", {"metadata": {"labels": {"stirred": "yes"}}})

    shows(sandbox, "next", "Insufficient cpu")
    assert berth.metric("scheduler_cache_size", type="assumed_pods") == 1
    assert berth.metric("scheduler_pending_pods", queue="unschedulable") == 1
    assert len(sandbox.list("Pod", fields="spec.nodeName=a")) == 1


def test_stuck_events_and_status_writes_delay_no_bind(sandbox, proxy, one_slot):
    stuck = proxy.on(f"POST .*/events|{STATUSES}", Hold())
    sandbox.create_many(make_pod(f"hopeless-{n}", cpu=9) for n in range(150))
    sandbox.wait_for(lambda: len(stuck.calls) >= 50)
    sandbox.create(make_pod("first", cpu=1))

    assert sandbox.wait_until_bound("first") == "a"
    assert not any(call.status for call in stuck.calls)


def test_an_unchanged_status_is_not_written_again_even_by_a_new_process(sandbox, proxy, one_slot):
    sandbox.create(make_pod("large", cpu=2))
    shows(sandbox, "large", "Insufficient cpu")
    one_slot.stop()
    writes = proxy.on(STATUSES)
    berth = start_behind(sandbox, proxy)
    sandbox.wait_for(lambda: berth.metric("scheduler_schedule_attempts_total") == 1)

    assert berth.stop() == 0
    assert not writes.calls


def test_a_report_that_a_new_try_overtook_is_written_when_that_fails_too(sandbox, proxy, one_slot):
    busy, second_try = Hold(), Hold()
    others = proxy.on("PATCH .*/hopeless", busy)
    sandbox.create_many(make_pod(f"hopeless-{n}", cpu=9) for n in range(8))
    sandbox.wait_for(lambda: len(others.calls) == 8)

    async def refuse_later(call):
        await second_try.wait()
        return await answer(403)(call)

    retries = proxy.on(FIRST_BINDING, refuse_later)
    proxy.on(FIRST_BINDING, answer(403), times=1)
    sandbox.create(make_pod("first"))
    sandbox.wait_for(lambda: retries.calls)
    busy.release()
    sandbox.create(make_pod("last", cpu=9))
    shows(sandbox, "last", "Insufficient cpu")
    second_try.release()

    shows(sandbox, "first", "injected")
