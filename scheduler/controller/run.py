"""Putting the parts together under kopf."""

import asyncio
import itertools
import logging
import os
import re
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
import kopf
import structlog
from prometheus_client import CollectorRegistry, ProcessCollector, disable_created_metrics

from scheduler.controller.certificate import Certificate
from scheduler.controller.groups import GroupStatuses
from scheduler.controller.missed import MissedPods
from scheduler.controller.routing import WebhookServer, add_routes
from scheduler.framework.routing import DEFAULT_SCHEDULER
from scheduler.kube.client import Client
from scheduler.kube.credentials import load_credentials
from scheduler.kube.serving import Ports, listen, probes_and_metrics, serve
from scheduler.objects.gangs import PodGroup

_GROUP, _VERSION = PodGroup.api_version.split("/")
# kopf reads discovery as soon as a CRD changes, and never again. The API server updates it later.
_DISCOVERY_LAG_SECONDS = 1.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class Options(Ports):
    kubeconfig: str | None
    scheduler_names: tuple[str, ...]
    name: str
    namespace: str
    webhook_port: int


async def run(options: Options) -> None:
    """Serve until SIGTERM or SIGINT."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    metrics = CollectorRegistry()
    ProcessCollector(registry=metrics)
    handlers = kopf.OperatorRegistry()
    routes = set(options.scheduler_names) - {DEFAULT_SCHEDULER}
    async with AsyncExitStack() as exits:
        client = Client(partial(load_credentials, options.kubeconfig))
        await exits.enter_async_context(client)
        certificate = Certificate(client, options.name, options.namespace)
        server = WebhookServer()
        groups = GroupStatuses(
            client, options.scheduler_names, f"{options.name}.{options.namespace}"
        )
        missed = MissedPods(client, routes, metrics)
        add_routes(handlers, routes, metrics)
        # Of kopf's handlers for changes, only this kind leaves no annotation or finalizer.
        kopf.on.event(_GROUP, _VERSION, PodGroup.plural, registry=handlers)(groups.group_changed)
        kopf.on.login(registry=handlers, id="login")(partial(_login, client))

        def problems() -> list[str]:
            if certificate.problem:
                return [f"certificate: {certificate.problem}"]
            return [] if server.answer else ["webhook: starting"]

        await serve(partial(probes_and_metrics, metrics, problems), options, client, exits)
        await listen(server.app, options.bind_address, options.webhook_port, certificate.tls, exits)
        log.info(
            "starting", server=client.credentials.server.rpartition("@")[2], routes=sorted(routes)
        )
        async with asyncio.TaskGroup() as tasks:
            work = [tasks.create_task(each.run()) for each in (certificate, groups, missed)]
            await _operate(handlers, _settings(server))
            for task in work:
                task.cancel()


async def _operate(handlers: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    """Runs kopf until a signal stops it. It is started again if it fails, as on a watch's error.

    `kopf.operator` would not do, since it ends every task on the loop along with its own.
    """
    # Without it kopf asks for the user's name, and a container's numeric user has none.
    os.environ.setdefault("POD_ID", socket.gethostname())
    logging.getLogger("kopf").addHandler(_KopfLog(logging.WARNING))
    while True:
        tasks = await kopf.spawn_tasks(registry=handlers, settings=settings, clusterwide=True)
        try:
            ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
        if not all(task.exception() for task in ended):
            return
        log.warning("starting kopf again")


def _settings(server: WebhookServer) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.admission.server = server
    settings.peering.standalone = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None  # or a failure ends in SIGKILL, much later
    # Under the default name, kopf would strip the finalizers of other operators built on it.
    settings.persistence.finalizer = "berth.scheduler/never-set"
    settings.networking.error_backoffs = itertools.repeat(5)  # an outage is waited out
    settings.watching.chunk_size = 500
    # Time to learn that the CRD was deleted. A watch that asks again before that fails.
    settings.watching.reconnect_backoff = 3
    # Some clusters have hundreds of megabytes of CRDs.
    definitions = ("apiextensions.k8s.io", "v1", "customresourcedefinitions")
    settings.watching.field_selectors[definitions] = f"metadata.name={PodGroup.plural}.{_GROUP}"
    return settings


async def _login(client: Client, **_: Any) -> kopf.AiohttpSession:
    """kopf signs in as the rest of Berth does. It calls this again after each 401."""
    await asyncio.sleep(0.5)  # or refused credentials would make a busy loop
    credentials = client.credentials

    async def sign(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if request.url.name == "apis":
            await asyncio.sleep(_DISCOVERY_LAG_SECONDS)
        request.server_hostname = credentials.server_name
        request.headers.update(client.credentials.headers)  # the newest: tokens rotate
        return await send(request)

    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=credentials.tls),
        proxy=credentials.proxy,
        middlewares=[sign],
    )
    return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)


class _KopfLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # It quotes the addresses of the server and the proxy, logins and all.
        message = re.sub(r"//[^/\s]*@", "//", record.getMessage())
        if not message.startswith("Unresolved resources"):  # most clusters lack the CRD
            log.log(record.levelno, message, source="kopf")
