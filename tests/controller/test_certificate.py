"""The webhook's certificate: shared, renewed without a gap, and left alone by Helm."""

import ssl
from base64 import b64decode, b64encode
from datetime import UTC, datetime, timedelta

import pytest

from scheduler.controller.keyring import SUCCESSOR_SERVED, Identity, renewed, serving
from scheduler.kube.certificates import Authority
from tests.controller.release import NAME, WEBHOOKS, route, scheduler_for

HOST = f"{NAME}.berth-system.svc"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
YEAR, MONTH = timedelta(days=365), timedelta(days=30)


def test_each_certificate_is_trusted_long_before_and_after_it_is_served():
    rings, served = [[]], []
    for week in range(200):
        now = NOW + timedelta(weeks=week)
        rings.append(renewed([each.pem for each in rings[-1]], HOST, now))
        served.append(serving(rings[-1], now))
        assert len(rings[-1]) <= 2
        assert served[-1].expiry > now + MONTH
    for week, identity in enumerate(served):
        for ring in rings[max(week - 8, 1) : week + 5]:
            assert identity.authority in [each.authority for each in ring]
    assert len({each.pem for each in served}) == 6


@pytest.mark.parametrize(
    "pem",
    [
        b"",
        b"text",
        Authority(NOW).certificate * 2,
        Identity.issue("another.svc", NOW).pem,
        Identity.issue(HOST, NOW - 2 * YEAR).pem,
        Identity.issue(HOST, NOW).pem[:-100],
    ],
    ids=["empty", "text", "no names", "another host", "expired", "cut short"],
)
def test_what_is_of_no_use_is_replaced(pem):
    [identity] = renewed([pem], HOST, NOW)
    assert identity.pem != pem
    assert identity.expiry == NOW + YEAR


def presented(replica):
    return ssl.get_server_certificate(("127.0.0.1", replica.webhook_port)).encode()


def test_replicas_share_one_certificate_which_upgrades_leave_alone(sandbox, release):
    replicas = [release.start(wait=False), release.start(wait=False)]
    for replica in replicas:
        sandbox.wait_for(replica.ready)
    secret, [bundle] = release.secret(), release.bundles()
    assert len(secret) == 1
    assert presented(replicas[0]) == presented(replicas[1])
    for replica in replicas:
        release.send_calls_to(replica)

    for replica in replicas:
        replica.pause()  # so that it cannot put back what Helm removes
    for major in (4, 3):
        release.upgrade(major, verbosity=major)
        assert (release.secret(), release.bundles()) == (secret, {bundle})
    for replica in replicas:
        replica.resume()

    # As after `kubectl replace`.
    webhooks = sandbox.get(WEBHOOKS, release.webhooks)["webhooks"]
    del webhooks[0]["clientConfig"]["caBundle"]
    sandbox.patch(WEBHOOKS, release.webhooks, {"webhooks": webhooks})
    sandbox.wait_for(lambda: release.bundles() == {bundle})

    sandbox.patch("Secret", NAME, {"data": None}, release.namespace)
    sandbox.wait_for(lambda: bundle not in release.bundles())
    [pem] = map(b64decode, release.secret().values())
    sandbox.wait_for(lambda: all(pem.startswith(presented(each)) for each in replicas))
    assert not any("PRIVATE" in each.log() or "warning" in each.log() for each in replicas)


def test_no_pod_is_missed_while_it_is_renewed(sandbox, release):
    def routes_until(condition):
        def step():
            assert scheduler_for(sandbox, "team") == "berth"
            return condition()

        sandbox.wait_for(step)

    controller = release.start()
    release.send_calls_to(controller)
    route(sandbox, "team", "berth")
    old = Identity.issue(HOST, datetime.now(UTC) - YEAR + SUCCESSOR_SERVED + timedelta(seconds=4))
    data = dict.fromkeys(release.secret()) | {"old.pem": b64encode(old.pem).decode()}
    sandbox.patch("Secret", NAME, {"data": data}, release.namespace)
    sandbox.wait_for(lambda: b64decode(min(release.bundles())).startswith(old.authority))
    sandbox.wait_for(lambda: scheduler_for(sandbox, "team") == "berth")
    assert len(release.secret()) == 2
    [bundle] = release.bundles()
    routes_until(lambda: not old.pem.startswith(presented(controller)))

    # Dropping the old one makes the API server connect anew.
    sandbox.patch("Secret", NAME, {"data": {min(release.secret()): None}}, release.namespace)
    routes_until(lambda: release.bundles() != {bundle})
    calls = iter(range(10, -1, -1))
    routes_until(lambda: not next(calls))


def test_a_missing_permission_is_named(sandbox, release):
    sandbox.delete("RoleBinding", NAME, release.namespace)
    sandbox.wait_for(lambda: not release.may_read_secret())
    controller = release.start(wait=False)
    sandbox.wait_for(lambda: 'cannot get resource "secrets"' in controller.get("/readyz")[1])
    sandbox.wait_for(lambda: "cannot watch secrets" in controller.log())
    release.upgrade()
    sandbox.wait_for(controller.ready)
