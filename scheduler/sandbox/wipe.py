"""Removing what was added to a cluster, without the help of any controller."""

import asyncio
from collections.abc import Set

from scheduler.sandbox.api import Api, Resource, concurrently, ignoring
from scheduler.testing.builders import Manifest

# The API server keeps these up itself.
_SERVERS_OWN = {"APIService", "FlowSchema", "IPAddress", "PriorityLevelConfiguration"}
_CONTAINERS = {"Namespace", "CustomResourceDefinition"}


async def inventory(api: Api) -> dict[str, tuple[Resource, Manifest]]:
    """Every object that can be deleted, by UID."""
    resources = [
        each
        for each in await api.discover()
        if {"list", "delete"} <= set(each.verbs) and each.kind not in _SERVERS_OWN
    ]

    async def listed(resource: Resource) -> list[Manifest]:
        with ignoring(404):  # Discovery may still name the kind of a deleted definition.
            return await api.list(resource, None, {})
        return []

    lists = await concurrently(listed, resources)
    return {
        item["metadata"]["uid"]: (resource, item)
        for resource, items in zip(resources, lists, strict=True)
        for item in items
    }


async def wipe(api: Api, keep: Set[str]) -> None:
    added = [entry for uid, entry in (await inventory(api)).items() if uid not in keep]
    # These go last, since admission refuses to change an object whose namespace is gone.
    containers = [entry for entry in added if entry[0].kind in _CONTAINERS]
    contents = [entry for entry in added if entry[0].kind not in _CONTAINERS]
    for entries in (contents, containers):
        await concurrently(lambda entry: remove(api, *entry), entries)


async def remove(api: Api, resource: Resource, item: Manifest) -> None:
    metadata = item["metadata"]
    path = resource.path(metadata.get("namespace"), metadata["name"])
    with ignoring(404):
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        deleted = await api.request("DELETE", path, options)
        if resource.kind == "CustomResourceDefinition":  # it stays while the server empties it
            async with asyncio.timeout(120):
                while await api.request("GET", path):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        # Only after the deletion, when no controller can put one back.
        if deleted["metadata"].get("finalizers"):
            await api.patch(path, {"metadata": {"finalizers": None}})
        if resource.kind == "Namespace":
            await api.request("PUT", f"{path}/finalize", {"metadata": {"name": metadata["name"]}})
