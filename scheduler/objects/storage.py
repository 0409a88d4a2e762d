"""Claims, persistent volumes, and the objects by which storage drivers describe themselves."""

from functools import cached_property
from typing import ClassVar

from scheduler.objects.meta import ApiObject, Metadata, Part
from scheduler.objects.nodes import ZONE
from scheduler.objects.quantities import Quantity, ResourceList, nanos, whole
from scheduler.objects.selectors import (
    EVERYTHING,
    LabelSelector,
    NodeSelector,
    NodeSelectorTerm,
    Requirement,
    Selector,
    compiled,
)
from scheduler.objects.volumes import Attachable, InTreeSources, Migration

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"

# The nodes from which some storage can be used: those whose labels match any of the selectors.
Reach = tuple[Selector, ...]
EVERYWHERE: Reach = (EVERYTHING,)


def _bytes(quantity: Quantity) -> int:
    return whole("storage", nanos(quantity))


class _Phase(Part, frozen=True):
    phase: str = ""


class _Requests(Part, frozen=True):
    requests: ResourceList = {}


class _ClaimSpec(Part, frozen=True):
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None
    resources: _Requests = _Requests()
    selector: LabelSelector | None = None
    volume_name: str = ""


class Demand(Part, frozen=True, cache_hash=True):
    """What a claim needs of a volume, equal for all the claims that ask the same."""

    class_name: str
    size: int
    form: tuple[str, str]  # the volume mode and the attributes class
    access_modes: tuple[str, ...]
    selector: Selector


class PersistentVolumeClaim(ApiObject, frozen=True):
    plural: ClassVar[str] = "persistentvolumeclaims"

    spec: _ClaimSpec = _ClaimSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.annotations.get(_BETA_CLASS, self.spec.storage_class_name or "")

    @property
    def is_bound(self) -> bool:
        return bool(self.spec.volume_name) and BIND_COMPLETED in self.annotations

    @cached_property
    def demand(self) -> Demand:
        spec = self.spec
        return Demand(
            self.class_name,
            _bytes(spec.resources.requests.get("storage", 0)),
            (spec.volume_mode, spec.volume_attributes_class_name or ""),
            spec.access_modes,
            EVERYTHING if spec.selector is None else compiled(spec.selector),
        )


class ClaimRef(Part, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def names(self, claim: PersistentVolumeClaim) -> bool:
        return self.key == claim.key and self.uid in ("", claim.uid)


class _CsiSource(Part, frozen=True):
    driver: str = ""
    volume_handle: str = ""


class _VolumeAffinity(Part, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(InTreeSources, frozen=True):
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str | None = None
    capacity: ResourceList = {}
    claim_ref: ClaimRef | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    csi: _CsiSource | None = None


class PersistentVolume(ApiObject, frozen=True):
    plural: ClassVar[str] = "persistentvolumes"

    spec: _VolumeSpec = _VolumeSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return _bytes(self.spec.capacity.get("storage", 0))

    @property
    def form(self) -> tuple[str, str]:
        return self.spec.volume_mode, self.spec.volume_attributes_class_name or ""

    @property
    def is_available(self) -> bool:
        return self.status.phase == "Available" and not (self.spec.claim_ref or self.terminating)

    def can_hold(self, demand: Demand) -> bool:
        """All that is asked of a volume that has been set aside for the claim."""
        alike = (self.class_name, self.form) == (demand.class_name, demand.form)
        return alike and self.size >= demand.size and not self.terminating

    @cached_property
    def reach(self) -> Reach:
        """Like the kubelet, this reads a term's labels and ignores its fields."""
        required = self.spec.node_affinity.required
        if required is None:
            return EVERYWHERE
        terms = [each for each in required.node_selector_terms or () if each != NodeSelectorTerm()]
        return tuple([Selector(term.match_expressions) for term in terms])

    @cached_property
    def attachable(self) -> Attachable | None:
        if csi := self.spec.csi:
            return Attachable(csi.driver, csi.volume_handle)
        migrated = self.spec.migrated(self.labels.get(BETA_ZONE) or self.labels.get(ZONE, ""))
        return migrated[1] if migrated else None

    @property
    def migration(self) -> Migration | None:
        migrated = self.spec.migrated()
        return migrated[0] if migrated else None

    def migrated_reach(self, zone_key: str) -> Reach:
        """`reach` in the labels of the CSI driver that took over this in-tree disk."""
        requirements = [each for selector in self.reach for each in selector.requirements]
        in_terms = {each.key for each in requirements}
        spellings = (
            key for keys in (in_terms, self.labels) for key in (ZONE, BETA_ZONE) if key in keys
        )
        zone = next(spellings, ZONE)
        renamed = {BETA_REGION: REGION} if zone == BETA_ZONE else {}
        added = []
        if any(each.key == zone and each.values for each in requirements):
            renamed[zone] = zone_key
        elif zone in self.labels:
            added.append(Requirement(zone_key, "In", tuple(self.labels[zone].split("__"))))
        terms = [
            [
                Requirement(renamed.get(r.key, r.key), r.operator, r.values)
                for r in term.requirements
            ]
            for term in self.reach
        ]
        required = self.spec.node_affinity.required
        if added and required and NodeSelectorTerm() in (required.node_selector_terms or ()):
            terms.append([])  # with the zones added, an empty term is empty no longer
        return tuple([Selector((*term, *added)) for term in terms])


class _TopologyLabel(Part, frozen=True):
    key: str = ""
    values: tuple[str, ...] = ()


class _TopologyTerm(Part, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class _StorageObject(ApiObject, frozen=True):
    api_version: ClassVar[str] = "storage.k8s.io/v1"


class _DatedMetadata(Metadata, frozen=True):
    creation_timestamp: str | None = None


class StorageClass(_StorageObject, frozen=True):
    plural: ClassVar[str] = "storageclasses"

    metadata: _DatedMetadata = _DatedMetadata()
    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @cached_property
    def reach(self) -> Reach:
        """Where it can make new volumes."""
        if self.provisioner in ("", NO_PROVISIONER):
            return ()
        if not self.allowed_topologies:
            return EVERYWHERE
        terms = [term.match_label_expressions for term in self.allowed_topologies]
        return tuple(
            Selector(tuple(Requirement(each.key, "In", each.values) for each in term))
            for term in terms
            if term
        )


class _DriverSpec(Part, frozen=True):
    storage_capacity: bool = False


class CSIDriver(_StorageObject, frozen=True):
    plural: ClassVar[str] = "csidrivers"

    spec: _DriverSpec = _DriverSpec()


class CSIStorageCapacity(_StorageObject, frozen=True):
    plural: ClassVar[str] = "csistoragecapacities"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: Quantity | None = None
    maximum_volume_size: Quantity | None = None

    @property
    def largest_volume(self) -> int | None:
        limit = self.capacity if self.maximum_volume_size is None else self.maximum_volume_size
        return None if limit is None else _bytes(limit)


class _Slots(Part, frozen=True):
    count: int | None = None


class _NodeDriver(Part, frozen=True):
    name: str = ""
    allocatable: _Slots | None = None
    topology_keys: tuple[str, ...] | None = None


class _CsiNodeSpec(Part, frozen=True):
    drivers: tuple[_NodeDriver, ...] | None = None


class CSINode(_StorageObject, frozen=True):
    plural: ClassVar[str] = "csinodes"

    spec: _CsiNodeSpec = _CsiNodeSpec()

    @cached_property
    def limits(self) -> dict[str, int]:
        """How many volumes each driver can attach, for those that have a limit."""
        return {
            each.name: each.allocatable.count
            for each in self.spec.drivers or ()
            if each.allocatable and each.allocatable.count is not None
        }

    @property
    def migrated_plugins(self) -> list[str]:
        return self.annotations.get(MIGRATED_PLUGINS, "").split(",")


class _AttachmentSource(Part, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Part, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class VolumeAttachment(_StorageObject, frozen=True):
    plural: ClassVar[str] = "volumeattachments"

    spec: _AttachmentSpec = _AttachmentSpec()


STORAGE_KINDS: tuple[type[ApiObject], ...] = (
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    CSIDriver,
    CSIStorageCapacity,
    CSINode,
    VolumeAttachment,
)
