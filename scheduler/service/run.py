"""Starting up, and stopping cleanly."""

import asyncio
import gc
import re
import signal
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import msgspec
import structlog

from scheduler.config import Config
from scheduler.kube.client import Client
from scheduler.kube.credentials import load_credentials
from scheduler.kube.election import Election
from scheduler.kube.errors import RequestError
from scheduler.kube.limits import RateLimit
from scheduler.kube.serving import StartError, serve
from scheduler.service.endpoints import endpoints
from scheduler.service.extenders import ExtenderClient
from scheduler.service.logs import log_loop_error
from scheduler.service.metrics import Metrics
from scheduler.service.options import Options
from scheduler.service.scheduler import Scheduler
from scheduler.service.watches import count_kubelet_rejections

TESTED_MINORS = range(30, 35)
_SETTLE_SECONDS = 20.0  # within a pod's default grace period
_FLUSH_SECONDS = 1.5

log = structlog.get_logger()


class _Version(msgspec.Struct, rename="camel"):
    git_version: str


async def run(config: Config, options: Options) -> None:
    """Schedule until SIGTERM or SIGINT."""
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    asyncio.get_running_loop().set_exception_handler(log_loop_error)
    # The model is large and holds no cycles, so full collections should be rare. Young ones
    # must not be: errors leave cycles, each with a reply and its buffers.
    gc.freeze()
    gc.set_threshold(5_000, 20, 100)

    metrics, connection = Metrics(), config.client_connection
    async with AsyncExitStack() as exits:
        limit = RateLimit(connection.qps, connection.burst) if connection.qps > 0 else None
        client = Client(partial(load_credentials, connection.kubeconfig), rate_limit=limit)
        await exits.enter_async_context(client)
        server = urlsplit(client.credentials.server).netloc.rpartition("@")[2]
        client.observer = partial(metrics.requested, server)
        version = await _server_version(client, server)

        extenders = ExtenderClient(config, lambda: client.may_write())
        await exits.enter_async_context(extenders)
        scheduler = Scheduler(config, options, client, extenders, metrics)
        election = None
        if config.leader_election.leader_elect:
            election = Election(client, config.leader_election, scheduler.set_leading)
            client.may_write = election.holds
        pages = partial(endpoints, config, metrics, partial(_problems, scheduler, election))
        await serve(pages, options, client, exits)

        background = _Background(stop)
        exits.push_async_callback(background.close)
        background.start(scheduler.refreshes.run())
        await scheduler.refreshes.first_round()
        if election:
            await election.campaign()  # first, so that a lone replica lists only once
            if election.error and election.error.status in (401, 403, 404):
                raise StartError(f"cannot use the Lease: {election.error}")
            campaign = background.start(election.run())
        else:
            scheduler.set_leading(True)
        background.start(scheduler.watches.run())
        background.start(scheduler.events.run())
        background.start(scheduler.window.run())
        background.start(scheduler.run())
        names = list(config.profiles)
        background.start(
            count_kubelet_rejections(client, names, metrics, lambda: scheduler.leading)
        )

        try:
            if await _synced(scheduler, stop):
                log.info("ready", server=server, kubernetes=version, profiles=names)
                _log_remarks(config, version)
            await stop.wait()
        finally:
            if await _settle(scheduler) and election:
                campaign.cancel()
                await election.release()
            scheduler.set_leading(False)


class _Background:
    """Tasks that run for ever. If one ends all the same, the process stops and says why."""

    def __init__(self, stop: asyncio.Event) -> None:
        self._stop = stop
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(lambda _: self._stop.set())
        return self._tasks[-1]

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for outcome in await asyncio.gather(*self._tasks, return_exceptions=True):
            if isinstance(outcome, Exception):
                raise outcome


async def _server_version(client: Client, server: str) -> str:
    try:
        body = await client.request("GET", "/version", seconds=20)
        return msgspec.json.decode(body, type=_Version).git_version
    except RequestError as error:
        if error.status in (401, 403):
            raise StartError(f"the cluster at {server} refuses the credentials: {error}") from None
        raise StartError(f"cannot reach the cluster at {server}: {error}") from None
    except msgspec.DecodeError:
        raise StartError(f"{server} is not a Kubernetes API server") from None


async def _synced(scheduler: Scheduler, stop: asyncio.Event) -> bool:
    """Wait for the first lists. A missing permission ends the start; later it is waited out."""
    while not scheduler.watches.has_synced and not stop.is_set():
        if refusal := scheduler.watches.refusal():
            raise StartError(f"the cluster refuses Berth a permission that it needs: {refusal}")
        await asyncio.sleep(0.05)
    return scheduler.watches.has_synced


def _log_remarks(config: Config, version: str) -> None:
    for warning in config.warnings:
        log.warning(warning)
    for note in config.notes:
        log.info(note)
    minor = re.match(r"v1\.(\d+)", version)
    if not minor or int(minor[1]) not in TESTED_MINORS:
        tested = f"1.{TESTED_MINORS[0]} to 1.{TESTED_MINORS[-1]}"
        log.warning("this version of Kubernetes is untested", version=version, tested=tested)


def _problems(scheduler: Scheduler, election: Election | None) -> list[str]:
    problems = ["stopping"] if scheduler.stopping else scheduler.watches.problems()
    if election and election.error and not scheduler.leading:
        problems.append(f"lease: {election.error}")
    return problems


async def _settle(scheduler: Scheduler) -> bool:
    """Stop deciding and finish what is under way. False if a bind is still in doubt."""
    scheduler.stopping = True
    scheduler.binder.call_off_all("the scheduler is stopping", posting_too=False)
    writers = scheduler.binder.tasks, scheduler.evictions.tasks
    if not all(await asyncio.gather(*(each.finish(_SETTLE_SECONDS) for each in writers))):
        log.warning("stopping with writes in doubt; the Lease is left to expire")
        return False
    with suppress(TimeoutError):
        async with asyncio.timeout(_FLUSH_SECONDS):
            await scheduler.conditions.tasks.finish(_FLUSH_SECONDS)
            await scheduler.events.flush()
    return True
