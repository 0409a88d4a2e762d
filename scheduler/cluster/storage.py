"""Claims and volumes: as the API server shows them, and as promised to pods being bound."""

from collections import defaultdict
from typing import Any, NamedTuple

from scheduler.cluster.indexes import Buckets
from scheduler.cluster.node_table import NodeTable
from scheduler.cluster.placed import PlacedPods
from scheduler.cluster.storage_shelves import Shelves, tags_of
from scheduler.cluster.storage_slots import VolumeSlots
from scheduler.objects.meta import ApiObject
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.objects.selectors import compiled
from scheduler.objects.storage import (
    SELECTED_NODE,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from scheduler.objects.volumes import MIGRATED_DRIVERS, NO_MOUNTS, Attachable, ClaimUse


class Promise(NamedTuple):
    """How an unbound claim is to be met, with the objects as they were when that was decided."""

    claim: PersistentVolumeClaim
    node: str
    volume: PersistentVolume | None  # None to have one provisioned for the node


class Storage:
    """Promises lie beside the objects, not in them, so no watch event can undo one.

    One lasts until its pod gives it up, its claim goes, or the binding shows on both sides.
    """

    def __init__(
        self,
        table: NodeTable,
        pods: PlacedPods,
        objects: defaultdict[type[ApiObject], dict[str, Any]],
    ) -> None:
        self.claims: dict[str, PersistentVolumeClaim] = objects[PersistentVolumeClaim]
        self.volumes: dict[str, PersistentVolume] = objects[PersistentVolume]
        self.classes: dict[str, StorageClass] = objects[StorageClass]
        self.drivers: dict[str, CSIDriver] = objects[CSIDriver]
        self.free = Shelves(table)  # the volumes that any claim may take
        self.capacity = Shelves(table)
        self.slots = VolumeSlots(table, objects[CSINode])
        self.promises: dict[str, dict[str, Promise]] = {}  # by claim, then by the pod's UID
        self._table, self._pods, self._objects = table, pods, objects
        self._promised = Buckets[str, tuple[str, str]]()  # volume -> claims and pods
        self._volumes_naming = Buckets[str, str]()  # by claim
        self._claims_naming = Buckets[str, str]()  # by volume
        self._attachments_naming = Buckets[str, str]()  # by volume

    def selected_node(self, claim: PersistentVolumeClaim) -> str | None:
        """The node for which the claim's volume is being made."""
        promises = self.promises.get(claim.key, {}).values()
        promised = next((each.node for each in promises if each.volume is None), None)
        return claim.annotations.get(SELECTED_NODE, promised)

    def set_aside_for(self, claim: PersistentVolumeClaim) -> PersistentVolume | None:
        """The volume that names the claim, or has been promised to it."""
        promises = self.promises.get(claim.key, {}).values()
        promised = [each.volume.name for each in promises if each.volume]
        for name in (*promised, *self._volumes_naming.get(claim.key, ())):
            volume = self.volumes.get(name)
            if volume and volume.can_hold(claim.demand):
                owner = volume.spec.claim_ref
                if owner is None or owner.names(claim):
                    return volume
        return None

    def attachables(self, pod: Pod) -> set[Attachable]:
        found = set(pod.mounts.attachables)
        for use in pod.mounts.claims:
            claim = self.claims.get(use.key)
            if claim and (attachable := self._attachable(claim)):
                found.add(attachable)
        return found

    def promise(self, pod: Pod, promise: Promise) -> None:
        key = promise.claim.key
        self._withdraw(key, pod.uid)
        self.promises.setdefault(key, {})[pod.uid] = promise
        if volume := promise.volume:
            self._promised.add(volume.name, (key, pod.uid))
            self.free.discard(volume.class_name, volume.name)

    def promise_to(self, use: ClaimUse, pod: Pod) -> Promise | None:
        return self.promises.get(use.key, {}).get(pod.uid)

    def withdraw(self, pod: Pod) -> None:
        for use in pod.mounts.claims:
            self._withdraw(use.key, pod.uid)

    def replace(self, kind: type[ApiObject], key: str, new: Any) -> None:
        """Put an object of a storage kind, or remove it if `new` is None."""
        objects = self._objects[kind]
        old = objects.pop(key, None) if new is None else objects.get(key)
        if new is not None:
            objects[key] = new
        self.slots.memo.clear()
        if kind is PersistentVolumeClaim:
            self._claim_changed(key, old, new)
        elif kind is PersistentVolume:
            self._volume_changed(key, old, new)
        elif kind is CSIStorageCapacity:
            self._capacity_changed(key, old, new)
        elif kind is VolumeAttachment:
            self._attachment_changed(key, old, new)
        elif kind is CSINode:
            self.slots.csi_node_changed(key, old, new)
        elif kind is StorageClass and (old and old.provisioner) != (new and new.provisioner):
            for claim in self.claims.values():
                if claim.spec.volume_name not in self.volumes and claim.class_name == key:
                    self._recount_users(claim.key)

    def pod_placed(self, pod: Pod) -> None:
        holders = self.slots.pods.by_holder
        if pod.mounts is not NO_MOUNTS or (holders and pod.uid in holders):
            self.slots.hold(self.slots.pods, pod.uid, pod.node_name, self.attachables(pod))

    def pod_removed(self, pod: Pod) -> None:
        self.slots.hold(self.slots.pods, pod.uid, "", ())

    def node_changed(self, old: Node | None, new: Node) -> None:
        """Called once the table has the new node."""
        if old is None:
            self.slots.fill_row(new.name)
        elif old.labels == new.labels:
            return
        row = self._table.rows[new.name]
        for shelf in (*self.free.values(), *self.capacity.values()):
            if old:
                shelf.remove_node(row, moved_from=row)
            shelf.add_node(new, row)

    def node_leaving(self, name: str) -> None:
        """Called while the table still has the node."""
        self.slots.memo.clear()
        for shelf in (*self.free.values(), *self.capacity.values()):
            shelf.remove_node(self._table.rows[name], moved_from=len(self._table) - 1)

    def _claim_changed(
        self, key: str, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> None:
        if old:
            self._claims_naming.discard(old.spec.volume_name, key)
        if new and new.spec.volume_name:
            self._claims_naming.add(new.spec.volume_name, key)
        self._settle(key)
        self._recount_users(key)

    def _volume_changed(
        self, name: str, old: PersistentVolume | None, new: PersistentVolume | None
    ) -> None:
        if old:
            self.free.discard(old.class_name, name)
            if old.spec.claim_ref:
                self._volumes_naming.discard(old.spec.claim_ref.key, name)
        if new and new.spec.claim_ref:
            self._volumes_naming.add(new.spec.claim_ref.key, name)
        self._offer(name)
        for key, _ in list(self._promised.get(name, ())):
            self._settle(key)
        if not old or not new or old.attachable != new.attachable:
            for key in self._claims_naming.get(name, ()):
                self._recount_users(key)
            for key in self._attachments_naming.get(name, ()):
                self._recount_attachment(self._objects[VolumeAttachment][key])

    def _capacity_changed(
        self, key: str, old: CSIStorageCapacity | None, new: CSIStorageCapacity | None
    ) -> None:
        if old:
            self.capacity.discard(old.storage_class_name, key)
        if new and (size := new.largest_volume) is not None:
            reach = (compiled(new.node_topology),)
            self.capacity.add(new.storage_class_name, key, size, reach, frozenset())

    def _attachment_changed(
        self, key: str, old: VolumeAttachment | None, new: VolumeAttachment | None
    ) -> None:
        if old:
            self._attachments_naming.discard(old.spec.source.persistent_volume_name, key)
        if new:
            self._attachments_naming.add(new.spec.source.persistent_volume_name, key)
            self._recount_attachment(new)
        else:
            self.slots.hold(self.slots.attachments, key, "", ())

    def _offer(self, name: str) -> None:
        volume = self.volumes.get(name)
        if volume and volume.is_available and name not in self._promised:
            self.free.add(volume.class_name, name, volume.size, volume.reach, tags_of(volume))

    def _withdraw(self, key: str, uid: str) -> None:
        promise = self.promises.get(key, {}).pop(uid, None)
        if promise is None:
            return
        if not self.promises[key]:
            del self.promises[key]
        if promise.volume:
            self._promised.discard(promise.volume.name, (key, uid))
            self._offer(promise.volume.name)

    def _settle(self, key: str) -> None:
        """End the promises to a claim that the objects themselves have made needless."""
        claim = self.claims.get(key)
        for uid, promise in list(self.promises.get(key, {}).items()):
            if claim is None or claim.uid != promise.claim.uid:
                self._withdraw(key, uid)
            elif claim.is_bound:
                # The two watches are independent: the volume may still look free.
                volume = self.volumes.get(claim.spec.volume_name)
                if not (volume and volume.is_available):
                    self._withdraw(key, uid)

    def _attachable(self, claim: PersistentVolumeClaim) -> Attachable | None:
        if volume := self.volumes.get(claim.spec.volume_name):
            return volume.attachable
        if storage_class := self.classes.get(claim.class_name):
            driver = MIGRATED_DRIVERS.get(storage_class.provisioner, storage_class.provisioner)
            return Attachable(driver, f"claim {claim.key}")
        return None

    def _recount_users(self, key: str) -> None:
        for ephemeral in (False, True):
            for pod in self._pods.find(ClaimUse(key, ephemeral)):
                self.pod_placed(pod)

    def _recount_attachment(self, attachment: VolumeAttachment) -> None:
        spec = attachment.spec
        volume = self.volumes.get(spec.source.persistent_volume_name)
        csi = volume.spec.csi if volume else None
        held = [Attachable(spec.attacher, csi.volume_handle)] if csi else []
        self.slots.hold(self.slots.attachments, attachment.key, spec.node_name, held)
