"""The volumes that a pod names, and the disks that pods and persistent volumes can point at."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from msgspec import field, structs

from scheduler.objects.meta import Metadata, Part


class Migration(NamedTuple):
    """An in-tree disk plugin whose work a CSI driver has taken over."""

    plugin: str
    driver: str
    zone_key: str = ""  # the node label by which the driver tells zones, if it has its own


EBS = Migration("kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone")
GCE = Migration("kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone")
CINDER = Migration(
    "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"
)
AZURE = Migration("kubernetes.io/azure-disk", "disk.csi.azure.com")
PORTWORX = Migration("kubernetes.io/portworx-volume", "pxd.portworx.com")
MIGRATED_DRIVERS = {each.plugin: each.driver for each in (EBS, GCE, CINDER, AZURE, PORTWORX)}


class Attachable(NamedTuple):
    """A volume that takes up one of a node's slots for its driver."""

    driver: str
    handle: str


class ClaimUse(Part, frozen=True):
    """A pod's use of a claim."""

    key: str
    ephemeral: bool = False


class DiskUse(Part, frozen=True):
    """A pod's use of a disk that it names inline."""

    disk: tuple[str, ...]
    exclusive: bool


class _ById(Part, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class _AzureDisk(Part, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class _GceDisk(Part, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class _Iscsi(Part, frozen=True):
    iqn: str = ""
    read_only: bool = False


class _Rbd(Part, frozen=True):
    monitors: tuple[str, ...] = ()
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class InTreeSources(Part, frozen=True):
    aws_elastic_block_store: _ById | None = None
    gce_persistent_disk: _GceDisk | None = None
    cinder: _ById | None = None
    azure_disk: _AzureDisk | None = None
    portworx_volume: _ById | None = None

    def migrated(self, zone: str = "") -> tuple[Migration, Attachable] | None:
        """The disk as its CSI driver knows it."""
        if ebs := self.aws_elastic_block_store:
            migration, handle = EBS, ebs.volume_id.rpartition("/")[2]  # aws://zone/vol-1
        elif gce := self.gce_persistent_disk:
            migration = GCE
            handle = f"projects/UNSPECIFIED/zones/{zone or 'UNSPECIFIED'}/disks/{gce.pd_name}"
        elif self.cinder:
            migration, handle = CINDER, self.cinder.volume_id
        elif self.azure_disk:
            migration, handle = AZURE, self.azure_disk.disk_uri
        elif self.portworx_volume:
            migration, handle = PORTWORX, self.portworx_volume.volume_id
        else:
            return None
        return migration, Attachable(migration.driver, handle)


class ClaimSource(Part, frozen=True):
    claim_name: str = ""


class Volume(InTreeSources, frozen=True):
    """Only the sources that bear on placement are typed."""

    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Part | None = None  # its claim is named after the pod
    iscsi: _Iscsi | None = None
    rbd: _Rbd | None = None

    @property
    def affects_placement(self) -> bool:
        fields = structs.astuple(self)
        return fields.count(None) < len(fields) - 1  # some source is set, beside the name

    def disks(self) -> Iterator[DiskUse]:
        if ebs := self.aws_elastic_block_store:
            yield DiskUse(("ebs", ebs.volume_id), exclusive=True)
        elif gce := self.gce_persistent_disk:
            yield DiskUse(("gce", gce.pd_name), not gce.read_only)
        elif iscsi := self.iscsi:
            yield DiskUse(("iscsi", iscsi.iqn), not iscsi.read_only)
        elif rbd := self.rbd:
            for monitor in rbd.monitors:
                yield DiskUse(("rbd", monitor, rbd.pool, rbd.image), not rbd.read_only)


class Mounts(Part, frozen=True):
    """What a pod's volumes amount to, each thing once."""

    claims: tuple[ClaimUse, ...] = ()
    disks: tuple[DiskUse, ...] = ()
    attachables: tuple[Attachable, ...] = ()  # the inline ones; claims bring more

    @property
    def marks(self) -> tuple[Hashable, ...]:
        return self.claims + self.disks


NO_MOUNTS = Mounts()


def mounts_of(pod: Metadata, volumes: Iterable[Volume]) -> Mounts:
    volumes = [each for each in volumes if each.affects_placement]
    if not volumes:
        return NO_MOUNTS
    prefix = f"{pod.namespace}/" if pod.namespace else ""
    claims: dict[ClaimUse, None] = {}
    disks: dict[DiskUse, None] = {}
    attachables: dict[Attachable, None] = {}
    for volume in volumes:
        if source := volume.persistent_volume_claim:
            claims[ClaimUse(prefix + source.claim_name)] = None
        elif volume.ephemeral is not None:
            claims[ClaimUse(f"{prefix}{pod.name}-{volume.name}", ephemeral=True)] = None
        else:
            disks.update(dict.fromkeys(volume.disks()))
            if migrated := volume.migrated():
                attachables[migrated[1]] = None
    return Mounts(tuple(claims), tuple(disks), tuple(attachables))
