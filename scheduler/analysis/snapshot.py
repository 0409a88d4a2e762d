"""A cluster as one Kubernetes List, less all that is bulky or may be secret."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any
from urllib.parse import urlsplit

import msgspec

from scheduler.analysis.documents import Dump, Manifest, Progress
from scheduler.analysis.kinds import KINDS, ConfigMap, name_of
from scheduler.analysis.policy import CHART_KEY, CHART_LABELS, releases, settings
from scheduler.objects.leases import Lease
from scheduler.objects.volumes import Volume

_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy")
_STATUS_FIELDS = ("name", "resources", "allocatedResources")
_POD_STATUS_FIELDS = (
    *("phase", "reason", "startTime", "nominatedNodeName", "qosClass"),
    *("containerStatuses", "initContainerStatuses"),
)
_ROUTINE_CONDITIONS = (
    "PodScheduled",
    "PodReadyToStartContainers",
    "Initialized",
    "ContainersReady",
)
_VOLUME_FIELDS = {*Volume.__struct_encode_fields__, "emptyDir", "hostPath"}
# Settings that are handed on to a storage driver, and have been known to hold passwords.
_DRIVER_SETTINGS = (
    "volumeAttributes",
    "options",
    "parameters",
    "mountOptions",
    "attachmentMetadata",
)
_MANIFEST_FIELD = re.compile(r'"(apiVersion|containers)"')


def write_snapshot(dump: Dump, file: IO[bytes], progress: Progress) -> None:
    """One item to a line, so that grep and diff work on it."""
    total = sum(map(len, dump.documents.values()))
    file.write(b'{"apiVersion":"v1","kind":"List","items":[')
    for index, item in enumerate(_items(dump)):
        file.write((b",\n" if index else b"\n") + msgspec.json.encode(item))
        progress("Writing", index, total)
    file.write(b"\n]}\n")


def _items(dump: Dump) -> Iterator[Manifest]:
    for name, kind in (KINDS | {name_of(Lease): Lease}).items():
        heading = {"apiVersion": kind.api_version, "kind": kind.__name__}
        for document in dump.documents[name]:
            yield heading | _stripped(document.manifest())
    for release in releases(dump):
        with suppress(ValueError, AttributeError, TypeError):  # it cannot be used anyway
            yield _without_credentials(release)


def _stripped(item: Manifest) -> Manifest:
    """An object, or a template in one."""
    metadata, spec, status = (item.get(part, {}) for part in ("metadata", "spec", "status"))
    metadata.pop("managedFields", None)
    annotations = metadata.get("annotations", {})
    for key, value in list(annotations.items()):
        # Several tools keep a copy of the manifest in an annotation, each under its own name.
        if "last-applied" in key or key.endswith("/applied") or _MANIFEST_FIELD.search(str(value)):
            del annotations[key]
    if "template" in spec:
        _stripped(spec["template"])
    for template in spec.get("volumeClaimTemplates", ()):
        _stripped(template)
    spec.pop("ephemeralContainers", None)
    _narrow(spec, ("containers", "initContainers"), _CONTAINER_FIELDS)
    if "containers" in spec and status:
        item["status"] = _pod_status(status)
    for volume in spec.get("volumes", ()):
        volume.update({source: {} for source in volume if source not in _VOLUME_FIELDS})
    disk = spec.get("source", {}).get("inlineVolumeSpec", spec)  # a VolumeAttachment's own
    for holder in (item, status, disk, disk.get("csi", {}), disk.get("flexVolume", {})):
        for name in _DRIVER_SETTINGS:
            holder.pop(name, None)
    return item


def _pod_status(status: Manifest) -> Manifest:
    kept = {key: status[key] for key in _POD_STATUS_FIELDS if key in status}
    kept["conditions"] = [
        each
        for each in status.get("conditions", ())
        if not (each.get("type") in _ROUTINE_CONDITIONS and each.get("status") == "True")
    ]
    _narrow(kept, ("containerStatuses", "initContainerStatuses"), _STATUS_FIELDS)
    return kept


def _narrow(part: Manifest, lists: tuple[str, ...], fields: tuple[str, ...]) -> None:
    for name in part.keys() & lists:
        part[name] = [{key: each[key] for key in fields if key in each} for each in part[name]]


def _without_credentials(release: ConfigMap) -> Manifest:
    document: dict[str, Any] = settings(release)
    for extender in document.get("extenders") or ():
        extender.pop("tlsConfig", None)
        url = urlsplit(extender.get("urlPrefix", ""))
        extender["urlPrefix"] = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": release.name, "namespace": release.namespace, "labels": CHART_LABELS},
        "data": {CHART_KEY: json.dumps(document)},
    }
