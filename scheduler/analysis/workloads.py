"""The pods that a controller would create for a workload."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import msgspec
from msgspec import structs

from scheduler.analysis.admission import REQUIRED
from scheduler.analysis.documents import Document, Manifest, copied, typed
from scheduler.analysis.shapes import AutoscalerSpec, Controller, ControllerSpec, check_template
from scheduler.analysis.world import World
from scheduler.cluster import node_rules
from scheduler.cluster.view import Nodes
from scheduler.objects import daemons
from scheduler.objects.gangs import gang_of
from scheduler.objects.meta import ApiObject, Metadata
from scheduler.objects.names import is_subdomain
from scheduler.objects.pods import Pod
from scheduler.objects.workloads import ReplicaSet, ReplicationController, StatefulSet

_TEMPLATE_HASH = "pod-template-hash"
# The kind that owns each workload's pods, where default spreading goes by its selector.
_OWNERS: dict[str, type[ApiObject]] = {
    "Deployment": ReplicaSet,
    "ReplicaSet": ReplicaSet,
    "StatefulSet": StatefulSet,
    "ReplicationController": ReplicationController,
}

Identity = tuple[str, str, str]  # namespace, kind and name


@dataclass
class Workload:
    kind: str
    metadata: Metadata
    template: Manifest
    spec: ControllerSpec = field(default_factory=ControllerSpec)
    running: int = 0  # how many pods it has in the cluster already
    autoscaler: AutoscalerSpec | None = None

    @classmethod
    def read(cls, document: Document, namespace: str, serial: int) -> "Workload":
        kind, manifest = document.plain_kind, document.manifest()
        document.check_quantities()
        metadata = document.decode(ApiObject).metadata
        prefix = manifest.get("metadata", {}).get("generateName")
        if not (metadata.name or prefix):
            raise document.fault("metadata.name", "is missing")
        name, namespace = metadata.name or f"{prefix}{serial}", metadata.namespace or namespace
        if not is_subdomain(name):
            raise document.fault("metadata.name", "may hold only a-z, 0-9, '-' and '.'")
        metadata = structs.replace(metadata, name=name, namespace=namespace)
        if kind == "Pod":
            check_template(document, manifest, "")
            if metadata.uid:  # it was read from a cluster, so a scheduler chose its node
                manifest["spec"].pop("nodeName", None)
            return cls(kind, metadata, manifest)
        spec = document.convert(manifest, Controller, "").spec
        template = manifest.get("spec", {}).get("template", {})
        check_template(document, template, "spec.template")
        workload = cls(kind, metadata, template, spec)
        if owner := _OWNERS.get(kind):
            document.decode(owner)  # for its selector
        return workload

    @property
    def identity(self) -> Identity:
        return self.metadata.namespace, self.kind, self.metadata.name

    @cached_property
    def title(self) -> str:
        return title(self.identity)

    @cached_property
    def gang(self) -> str | None:
        return gang_of(typed(ApiObject, self._common))

    @property
    def replicas(self) -> int:
        spec = self.spec
        if self.kind == "Job":
            most = spec.parallelism if spec.completions is None else spec.completions
            return 0 if spec.suspend else min(spec.parallelism, most)
        # Charts leave the number out where an autoscaler owns it.
        replicas = (self.running or 1) if spec.replicas is None else spec.replicas
        if replicas and (bounds := self.autoscaler):  # a workload at 0 is left alone
            return min(max(replicas, bounds.min_replicas), bounds.max_replicas)
        return replicas

    def pods(self, world: World) -> list[Manifest]:
        """As the controller would send them to the API server."""
        if self.kind == "DaemonSet":
            return list(self._daemon_pods(world))
        return [self.replica(index) for index in range(self.replicas)]

    def replica(self, index: int) -> Manifest:
        """It may share its spec with other replicas, so edit a copy."""
        name, template = self.metadata.name, self._common
        labels = dict(template["metadata"]["labels"])
        pod = template | {"metadata": template["metadata"] | {"labels": labels}}
        metadata = pod["metadata"]
        if self.kind == "Pod":
            metadata["name"] = f"{name}-copy-{index}" if index else name
        elif self.kind == "StatefulSet":
            ordinal = str(self.spec.ordinals.start + index)
            metadata["name"] = labels["statefulset.kubernetes.io/pod-name"] = f"{name}-{ordinal}"
            labels["apps.kubernetes.io/pod-index"] = ordinal
            pod["spec"] = pod["spec"] | {"volumes": self._volumes(metadata["name"])}
        else:
            metadata["name"] = f"{name}-{self._hash}-{index}"
            if self.spec.completion_mode == "Indexed":
                labels["batch.kubernetes.io/job-completion-index"] = str(index)
        return pod

    def install(self, world: World) -> None:
        """Adds the object that will own the pods."""
        if kind := _OWNERS.get(self.kind):
            selector = copied(self.spec.selector)
            if self.kind == "Deployment":
                selector.setdefault("matchLabels", {})[_TEMPLATE_HASH] = self._hash
            elif self.kind == "ReplicationController":
                selector = selector or self._blank()["metadata"]["labels"]
            metadata = {"name": self._owner()["name"], "namespace": self.metadata.namespace}
            world.put(typed(kind, {"metadata": metadata, "spec": {"selector": selector}}))

    @cached_property
    def _hash(self) -> str:
        return f"{zlib.crc32(msgspec.json.encode((self.kind, self.template))):08x}"[:5]

    @cached_property
    def _common(self) -> Manifest:
        pod = self._blank()
        if node := pod["spec"].pop("nodeName", None):
            # Such a pod meets no scheduler. The kubelet checks much the same, but for most taints.
            _pin(pod["spec"], node)
            tolerate_all = {"operator": "Exists", "effect": "NoSchedule"}
            pod["spec"].setdefault("tolerations", []).append(tolerate_all)
        return pod

    def _owner(self) -> Manifest:
        kind, name = self.kind, self.metadata.name
        if kind == "Deployment":
            kind, name = "ReplicaSet", f"{name}-{self._hash}"
        group = {"Job": "batch/", "ReplicationController": ""}.get(kind, "apps/")
        return {"apiVersion": f"{group}v1", "kind": kind, "name": name, "controller": True}

    def _blank(self) -> Manifest:
        template, name = copied(self.template), self.metadata.name
        given = template.get("metadata", {})
        labels = given.get("labels", {})
        if self.kind == "Deployment":
            labels[_TEMPLATE_HASH] = self._hash
        elif self.kind in ("StatefulSet", "DaemonSet"):
            labels["controller-revision-hash"] = self._hash
        elif self.kind == "Job":
            for prefix in ("", "batch.kubernetes.io/"):
                labels |= {f"{prefix}job-name": name, f"{prefix}controller-uid": name}
        owners = given.get("ownerReferences", []) if self.kind == "Pod" else [self._owner()]
        metadata = {
            "namespace": self.metadata.namespace,
            "labels": labels,
            "annotations": given.get("annotations", {}),
            "ownerReferences": owners,
        }
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}

    def _volumes(self, pod: str) -> list[Manifest]:
        names = [each.name for each in self.spec.volume_claim_templates]
        given = self._common["spec"].get("volumes", ())
        return [each for each in given if each.get("name") not in names] + [
            {"name": name, "persistentVolumeClaim": {"claimName": f"{name}-{pod}"}}
            for name in names
        ]

    def _daemon_pods(self, world: World) -> Iterator[Manifest]:
        blank, table = self._blank(), world.cluster.nodes
        spec = blank["spec"]
        spec.setdefault("tolerations", []).extend(daemons.TOLERATIONS)
        if spec.get("hostNetwork"):
            key = "node.kubernetes.io/network-unavailable"
            spec["tolerations"].append({"key": key, "operator": "Exists", "effect": "NoSchedule"})
        only = spec.pop("nodeName", None)
        probe = typed(Pod, blank)
        taints = node_rules.untolerated(table, probe.spec.tolerations, node_rules.HARD_EFFECTS)
        eligible = node_rules.wanted_by(table, probe) & (taints == 0)
        for node in Nodes(world.cluster).where(eligible):
            if only in (None, node.name):
                pod = copied(blank)
                pod["metadata"]["name"] = f"{self.metadata.name}-{node.name}"
                pod["spec"].get("affinity", {}).get("nodeAffinity", {}).pop(REQUIRED, None)
                _pin(pod["spec"], node.name)
                yield pod


def identity_of(pod: ApiObject) -> Identity:
    """The workload that a pod, or a Deployment's ReplicaSet, belongs to."""
    metadata, owner = pod.metadata, pod.controller
    if owner is None:
        return metadata.namespace, "Pod", metadata.name
    suffix = f"-{metadata.labels.get(_TEMPLATE_HASH)}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return metadata.namespace, "Deployment", owner.name.removesuffix(suffix)
    return metadata.namespace, owner.kind, owner.name


def title(identity: Identity) -> str:
    namespace, kind, name = identity
    return f"{kind} {namespace}/{name}"


def _pin(spec: Manifest, node: str) -> None:
    required = (
        spec.setdefault("affinity", {}).setdefault("nodeAffinity", {}).setdefault(REQUIRED, {})
    )
    for term in required.setdefault("nodeSelectorTerms", [{}]):
        term["matchFields"] = [{"key": "metadata.name", "operator": "In", "values": [node]}]
