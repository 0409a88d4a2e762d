"""Requests on plain manifests, for any kind that the API server says it has."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import msgspec

from scheduler.kube.client import JSON, MERGE_PATCH, WRITES_IN_FLIGHT, Client, Query
from scheduler.kube.errors import ApiError
from scheduler.objects.pods import Pod
from scheduler.sandbox.errors import SandboxError
from scheduler.testing.builders import Manifest, make_pod

T = TypeVar("T")
R = TypeVar("R")

_ADMISSION_TRIES = 3000


async def concurrently(action: Callable[[T], Awaitable[R]], items: Iterable[T]) -> list[R]:
    """The results in the items' order. Items are drawn only as fast as they are dealt with."""
    numbered = enumerate(items)
    results: dict[int, R] = {}

    async def work() -> None:
        for index, item in numbered:
            results[index] = await action(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(WRITES_IN_FLIGHT):
                workers.create_task(work())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index in range(len(results))]


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: Sequence[str]

    def path(self, namespace: str | None, name: str = "", subresource: str = "") -> str:
        scope = f"namespaces/{namespace}" if namespace and self.namespaced else ""
        return "/".join(
            filter(None, [_root(self.api_version), scope, self.plural, name, subresource])
        )


class Api:
    """A kind is named as `Pod`, or with its version as `events.k8s.io/v1/Event`."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._resources: dict[str, Resource] = {}
        self._discovering = asyncio.Lock()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Query | None = None,
        content_type: str = JSON,
    ) -> Manifest:
        reply = await self.client.request(
            method, path, body, query=query, content_type=content_type
        )
        return msgspec.json.decode(reply, type=Manifest)

    async def resource(self, kind: str) -> Resource:
        if kind not in self._resources:
            async with self._discovering:
                if kind not in self._resources:
                    await self.discover()
        if kind not in self._resources:
            raise SandboxError(f"the API server has no kind {kind}")
        return self._resources[kind]

    async def discover(self) -> Sequence[Resource]:
        groups = (await self.request("GET", "/apis"))["groups"]
        versions = ["v1", *(each["groupVersion"] for group in groups for each in group["versions"])]
        found = [each for some in await concurrently(self._served, versions) for each in some]
        # The core group and preferred versions come first, and so get the short names.
        self._resources = {each.kind: each for each in reversed(found)}
        self._resources |= {f"{each.api_version}/{each.kind}": each for each in found}
        return found

    async def create(self, manifest: Manifest) -> Manifest:
        resource = await self.resource(f"{manifest['apiVersion']}/{manifest['kind']}")
        namespace = manifest["metadata"].get("namespace", "default")
        created = await self._post(resource, namespace, manifest)
        if resource.kind == "PriorityClass":
            await self._until_admitted(created)
        # The server drops the status of most new objects. A node's it keeps.
        if manifest.get("status") and resource.kind != "Node":
            path = resource.path(namespace, created["metadata"]["name"], "status")
            return await self.patch(path, {"status": manifest["status"]})
        return created

    async def patch(self, path: str, changes: Manifest) -> Manifest:
        return await self.request("PATCH", path, changes, content_type=MERGE_PATCH)

    async def list(self, resource: Resource, namespace: str | None, query: Query) -> list[Manifest]:
        reply = await self.request("GET", resource.path(namespace), query=query)
        kind = {"apiVersion": resource.api_version, "kind": resource.kind}
        return [kind | item for item in reply.get("items") or ()]

    async def _post(self, resource: Resource, namespace: str, manifest: Manifest) -> Manifest:
        """Admission's cache may still hold the namespace's deleted namesake."""
        while True:
            try:
                return await self.request("POST", resource.path(namespace), manifest)
            except ApiError as error:
                if "because it is being terminated" not in str(error):
                    raise
                current = await self.request("GET", f"/api/v1/namespaces/{namespace}")
                if current["status"]["phase"] == "Terminating":
                    raise
            await asyncio.sleep(0.02)

    async def _until_admitted(self, priority_class: Manifest) -> None:
        """Admission finds priority classes only in a cache, and refuses pods while that lags."""
        pod = make_pod("probe", priorityClassName=priority_class["metadata"]["name"])
        pod["spec"]["priority"] = priority_class["value"]  # so an older namesake will not do
        for _ in range(_ADMISSION_TRIES):
            try:
                await self.request("POST", Pod.collection_path("default"), pod, {"dryRun": "All"})
                return
            except ApiError as error:
                if "priority" not in str(error).lower():
                    return
            await asyncio.sleep(0.02)
        raise SandboxError("the API server does not take up the new PriorityClass")

    async def _served(self, version: str) -> Sequence[Resource]:
        with ignoring(404, 503):  # A custom resource's group may be coming or going.
            return [
                Resource(version, each["kind"], each["name"], each["namespaced"], each["verbs"])
                for each in (await self.request("GET", _root(version)))["resources"]
                if "/" not in each["name"]
            ]
        return []


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
