"""DaemonSets, and the pods that belong to a node."""

from functools import cached_property
from typing import Any, ClassVar

import msgspec

from scheduler.objects.containers import with_default_requests
from scheduler.objects.meta import ApiObject, Part
from scheduler.objects.pods import Pod

_MIRROR = "kubernetes.io/config.mirror"
# The controller adds these to the template's tolerations.
TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": effect}
    for effect, names in [
        ("NoExecute", ("not-ready", "unreachable")),
        ("NoSchedule", ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")),
    ]
    for name in names
]


class _Spec(Part, frozen=True):
    template: dict[str, Any] = {}


class DaemonSet(ApiObject, frozen=True):
    api_version: ClassVar[str] = "apps/v1"
    plural: ClassVar[str] = "daemonsets"

    spec: _Spec = _Spec()

    @cached_property
    def pod(self) -> Pod:
        """The template as a pod, without its volumes or whatever admission will add."""
        template = self.spec.template
        spec = template.get("spec", {}) | {"volumes": []}
        spec["tolerations"] = spec.get("tolerations", []) + TOLERATIONS
        for field in ("containers", "initContainers"):
            spec[field] = list(map(with_default_requests, spec.get(field) or ()))
        labels = template.get("metadata", {}).get("labels", {})
        metadata = {"name": self.name, "namespace": self.namespace, "labels": labels}
        return msgspec.convert({"metadata": metadata, "spec": spec}, Pod)


def is_daemon(pod: Pod) -> bool:
    """Whether it belongs to its node: a DaemonSet's pod, or the mirror of a static one."""
    owner = pod.controller
    return bool(owner and owner.kind in ("DaemonSet", "Node")) or _MIRROR in pod.annotations
