"""Sharing the webhook's certificates through a Secret, and having the API server trust them.

The chart creates both objects without these fields. So no tool sees drift, an uninstall takes
everything away, and the role needs to name only the two.
"""

import asyncio
import ssl
from contextlib import suppress
from datetime import UTC, datetime
from typing import ClassVar

import structlog

from scheduler.controller.keyring import Identity, renewed, serving
from scheduler.controller.watch import watch
from scheduler.kube.client import MERGE_PATCH, STRATEGIC_MERGE_PATCH, Client
from scheduler.kube.errors import RequestError
from scheduler.kube.tls import server_context
from scheduler.objects.meta import ApiObject, Part

_CHECK_SECONDS = 3600.0
_RETRY_SECONDS = 2.0

log = structlog.get_logger()


class _Secret(ApiObject, frozen=True):
    plural: ClassVar[str] = "secrets"

    data: dict[str, bytes] = {}


class _ClientConfig(Part, frozen=True):
    ca_bundle: bytes = b""


class _Webhook(Part, frozen=True):
    name: str
    client_config: _ClientConfig


class _Configuration(ApiObject, frozen=True):
    api_version: ClassVar[str] = "admissionregistration.k8s.io/v1"
    plural: ClassVar[str] = "mutatingwebhookconfigurations"

    webhooks: tuple[_Webhook, ...] = ()


class Certificate:
    """For the Service and the Secret `name`, and the webhook configuration `name.namespace`."""

    def __init__(self, client: Client, name: str, namespace: str) -> None:
        self.problem = "not published yet"  # empty once this replica can be trusted
        self.tls = server_context()
        self.tls.sni_callback = self._choose
        self._client, self._name, self._namespace = client, name, namespace
        self._ring: list[Identity] = []
        self._changed = asyncio.Event()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch(_Secret, self._name, self._namespace))
            tasks.create_task(self._watch(_Configuration, f"{self._name}.{self._namespace}"))
            complaint = ""
            while True:
                self._changed.clear()
                try:
                    await self._publish()
                    self.problem = complaint = ""
                except RequestError as error:
                    # A conflict is another replica doing the same.
                    if error.status != 409 and complaint != str(error):
                        complaint = str(error)
                        log.warning("cannot publish the webhook's certificate", error=complaint)
                    self.problem = self.problem and str(error)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_RETRY_SECONDS if complaint else _CHECK_SECONDS):
                        await self._changed.wait()

    async def _watch(self, kind: type[ApiObject], name: str, namespace: str = "") -> None:
        def wake(_: ApiObject) -> None:
            self._changed.set()

        named = {"fieldSelector": f"metadata.name={name}"}
        await watch(self._client, kind, named, wake, wake, namespace).run()

    async def _publish(self) -> None:
        # Read in this order, and written only if unchanged, trust is never set back.
        path = f"{_Configuration.collection_path()}/{self._name}.{self._namespace}"
        configuration = _Configuration.decode(await self._client.request("GET", path))
        self._ring = await self._shared_ring()
        trust = _ClientConfig(b"".join(each.authority for each in self._ring))
        webhooks = tuple(_Webhook(each.name, trust) for each in configuration.webhooks)
        if webhooks != configuration.webhooks:
            await self._patch(configuration, STRATEGIC_MERGE_PATCH, webhooks=webhooks)

    async def _shared_ring(self) -> list[Identity]:
        path = f"{_Secret.collection_path(self._namespace)}/{self._name}"
        secret = _Secret.decode(await self._client.request("GET", path))
        host = f"{self._name}.{self._namespace}.svc"
        ring = renewed(secret.data.values(), host, datetime.now(UTC))
        data = {f"until-{each.expiry:%Y-%m-%d}.pem": each.pem for each in ring}
        if data != secret.data:
            await self._patch(secret, MERGE_PATCH, data=dict.fromkeys(secret.data) | data)
            log.info("stored the webhook's certificates", files=list(data))
        return ring

    async def _patch(self, item: ApiObject, content_type: str, **fields: object) -> None:
        body = {"metadata": {"resourceVersion": item.metadata.resource_version}, **fields}
        await self._client.request("PATCH", item.path, body, content_type=content_type)

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        if self._ring:
            connection.context = serving(self._ring, datetime.now(UTC)).tls
