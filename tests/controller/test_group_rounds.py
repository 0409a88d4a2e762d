"""One round of PodGroup updates at a time, without kopf."""

import asyncio

from scheduler.controller.groups import GroupStatuses
from scheduler.kube.client import Client
from tests.chart.helm import only, render
from tests.controller.test_groups import CRD, WITH_CRD, create_group, members


def test_a_status_is_not_forgotten_when_the_pod_watch_breaks_during_the_read(sandbox):
    sandbox.create(only(render(WITH_CRD), CRD[0]))
    create_group(sandbox, "job", minMember=1)
    sandbox.create_many(members("job", "R"))

    async def two_rounds():
        async with Client(lambda: sandbox.client.credentials) as client:
            statuses = GroupStatuses(client, ["berth"], "test")
            watching = asyncio.create_task(statuses._pods.run())
            for on_reply in (lambda *_: statuses._pods.relist(), None):
                async with asyncio.timeout(60):
                    while not statuses._pods.current:  # noqa: ASYNC110
                        await asyncio.sleep(0.01)
                client.observer = on_reply
                await statuses._round()
                client.observer = None
            watching.cancel()

    sandbox.run(two_rounds())
    assert sandbox.get("PodGroup", "job")["status"]["phase"] == "Running"
