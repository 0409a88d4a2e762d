"""Watch events that come faster than Berth can take them in."""

import asyncio
import json

from scheduler.testing import make_node, make_pod
from tests.faults.proxy import POD_WATCH
from tests.faults.running import NO_SWEEP, logged

_EVENTS = "scheduler_event_handling_duration_seconds_count"


def test_a_flood_of_events_starves_neither_the_lease_nor_the_probes(sandbox, proxy):
    """No real server here is quick enough, so the proxy replays two real versions of a pod."""
    sandbox.create_many([make_node("a"), make_pod("busy", node="a")])
    versions = [sandbox.patch("Pod", "busy", {"metadata": {"labels": {"n": n}}}) for n in "01"]
    lines = "".join(json.dumps({"type": "MODIFIED", "object": pod}) + "\n" for pod in versions)
    chunk, renewals = lines.encode() * 250, proxy.on("PUT .*/leases/berth")
    berth = sandbox.start_berth(
        NO_SWEEP,
        "--leader-elect-lease-duration=10s",
        "--leader-elect-renew-deadline=8s",
        "--leader-elect-retry-period=1s",
        kubeconfig=proxy.kubeconfig(),
    )
    enough = len(renewals.calls) + 10  # they take longer than the deadline

    async def flood(call):
        response = await call.begin()
        for _ in range(20_000):
            if len(renewals.calls) >= enough:
                break
            await response.write(chunk)
            await asyncio.sleep(0)
        return response

    proxy.on(POD_WATCH, flood, times=1)
    proxy.cut(POD_WATCH)
    sandbox.wait_for(lambda: berth.get("/livez")[0] == 200 and len(renewals.calls) >= enough)
    sandbox.create(make_pod("web"))

    assert sandbox.wait_until_bound("web") == "a"
    assert berth.metric(_EVENTS) > 5000
    assert not logged(berth, "lost the Lease")
