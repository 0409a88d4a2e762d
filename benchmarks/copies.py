"""Fills a cluster with running pods by writing to etcd, many times as fast as through the server.

The API server creates the first pod of each application. The others are copies of what it stored,
with the few fields replaced in which replicas differ. The numbers are those of Kubernetes'
protobuf messages.
"""

from base64 import b64decode
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any
from uuid import uuid4

import aiohttp
import msgspec

from scheduler.sandbox import Sandbox
from scheduler.sandbox.api import Api
from scheduler.testing.builders import Manifest

_MAGIC = b"k8s\0"
_IN_A_TRANSACTION = 100  # etcd takes 128 writes, and 1.5 MB

# By field number: the changes to a nested message, or a field's new values.
Changes = dict[int, "Changes | Sequence[str | bytes | int]"]


async def store_running(sandbox: Sandbox, pods: Iterable[Manifest]) -> None:
    api, connector = Api(sandbox.client), aiohttp.UnixConnector(str(sandbox.folder / "etcd:1"))
    async with aiohttp.ClientSession(
        "http://etcd", connector=connector, raise_for_status=True
    ) as etcd:

        async def call(method: str, body: object) -> Any:
            async with etcd.post(f"/v3/kv/{method}", data=msgspec.json.encode(body)) as reply:
                return await reply.json()

        originals: dict[str, bytes] = {}
        pods = iter(pods)
        while batch := list(islice(pods, _IN_A_TRANSACTION)):
            puts = []
            for pod in batch:
                metadata = pod["metadata"]
                app = metadata["labels"]["app"]
                key = f"/registry/pods/{metadata['namespace']}/{metadata['name']}".encode()
                if app in originals:
                    value = _MAGIC + _edited(originals[app], {2: _differences(pod)})
                    puts.append({"request_put": {"key": key, "value": value}})
                else:
                    await api.create(pod)
                    (stored,) = (await call("range", {"key": key}))["kvs"]
                    originals[app] = b64decode(stored["value"]).removeprefix(_MAGIC)
            await call("txn", {"success": puts})


def _differences(pod: Manifest) -> Changes:
    metadata, spec = pod["metadata"], pod["spec"]
    labels = [_field(1, key) + _field(2, value) for key, value in metadata["labels"].items()]
    amounts = spec["containers"][0]["resources"]["requests"].items()
    requests = [_field(1, name) + _field(2, _field(1, amount)) for name, amount in amounts]
    in_spec: Changes = {2: {8: {2: requests}}, 10: [spec["nodeName"]]}
    if affinity := spec.get("affinity", {}).get("nodeAffinity"):
        (term,) = affinity["preferredDuringSchedulingIgnoredDuringExecution"]
        (expression,) = term["preference"]["matchExpressions"]
        in_spec[18] = {1: {2: {1: [term["weight"]], 2: {1: {3: expression["values"]}}}}}
    return {1: {1: [metadata["name"]], 5: [str(uuid4())], 11: labels}, 2: in_spec}


def _edited(message: bytes, changes: Changes) -> bytes:
    parts = []
    for number, whole, content in _fields(message):
        if number not in changes:
            parts.append(whole)
        elif isinstance(change := changes[number], dict):
            parts.append(_field(number, _edited(content, change)))
    for number, change in changes.items():
        if not isinstance(change, dict):
            parts += (_field(number, value) for value in change)
    return b"".join(parts)


@lru_cache(maxsize=10_000)
def _fields(message: bytes) -> list[tuple[int, bytes, bytes]]:
    """Each field's number, all its bytes, and its content. A pod has two wire types: 0 and 2."""
    fields, start = [], 0
    while start < len(message):
        tag, at = _read_varint(message, start)
        length, at = _read_varint(message, at)
        end = at + length if tag & 7 == 2 else at
        fields.append((tag >> 3, message[start:end], message[at:end]))
        start = end
    return fields


def _field(number: int, value: str | bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    content = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    """The value, and where it ends."""
    if data[at] < 128:
        return data[at], at + 1
    higher, end = _read_varint(data, at + 1)
    return higher << 7 | data[at] & 127, end
