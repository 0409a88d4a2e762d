"""What the API server, the volume controller and a provisioner make of a new claim."""

from msgspec import structs

from scheduler.analysis.documents import Manifest, typed
from scheduler.analysis.world import World
from scheduler.cluster.storage import Storage
from scheduler.cluster.storage_shelves import NONE
from scheduler.objects.nodes import HOSTNAME
from scheduler.objects.selectors import Selector
from scheduler.objects.storage import (
    BIND_COMPLETED,
    EVERYWHERE,
    ClaimRef,
    CSINode,
    PersistentVolume,
    Reach,
)
from scheduler.objects.storage import PersistentVolumeClaim as Claim
from scheduler.objects.volumes import MIGRATED_DRIVERS

_IS_DEFAULT = {
    ("storageclass.kubernetes.io/is-default-class", "true"),
    ("storageclass.beta.kubernetes.io/is-default-class", "true"),
}


def create_claim(world: World, claim: Claim) -> None:
    """A claim that does not wait for its pod is bound at once, if it can be."""
    storage = world.cluster.storage
    if claim.spec.storage_class_name is None and not claim.class_name:
        default = _default_class(storage)
        claim = structs.replace(claim, spec=structs.replace(claim.spec, storage_class_name=default))
    if volume := _volume_for(claim, storage):
        _bind(world, claim, volume)
    else:
        world.put(claim)


def _default_class(storage: Storage) -> str:
    """Of several, the newest, and then the first by name. One without a date is yet to be made."""
    dates = {
        name: each.metadata.creation_timestamp or "9999"
        for name, each in storage.classes.items()
        if each.annotations.items() & _IS_DEFAULT
    }
    return max(sorted(dates), key=dates.__getitem__, default="")


def provide_volumes(world: World) -> bool:
    """Binds the claims that waited for their pods to find a node. Says if there were any."""
    storage = world.cluster.storage
    promises = [next(iter(each.values())) for each in storage.promises.values()]
    promises = [each for each in promises if not storage.claims[each.claim.key].is_bound]
    for claim, node, volume in promises:
        _bind(world, claim, volume or _new_volume(claim, storage, _around(node, claim, world)))
    return bool(promises)


def create_ephemeral_claims(world: World, pod: Manifest) -> None:
    """They belong to one pod, so those of an earlier pod of that name are replaced."""
    metadata = pod["metadata"]
    for volume in pod["spec"].get("volumes", ()):
        if "ephemeral" in volume:
            owner = {"kind": "Pod", "uid": metadata["uid"], "controller": True}
            own = {
                "name": f"{metadata['name']}-{volume.get('name', '')}",
                "namespace": metadata["namespace"],
                "uid": world.new_uid(),
                "ownerReferences": [owner],
            }
            spec = volume["ephemeral"].get("volumeClaimTemplate", {}).get("spec", {})
            create_claim(world, typed(Claim, {"metadata": own, "spec": spec}))


def _volume_for(claim: Claim, storage: Storage) -> PersistentVolume | None:
    if claim.spec.volume_name:
        volume = storage.volumes.get(claim.spec.volume_name)
        owner = volume and volume.spec.claim_ref
        return volume if not owner or owner.key == claim.key else None
    if volume := storage.set_aside_for(claim):
        return volume
    storage_class = storage.classes.get(claim.class_name)
    if storage_class and storage_class.waits_for_consumer:
        return None
    if shelf := storage.free.get(claim.class_name):
        (tickets,) = shelf.match((claim.demand,))
        if (smallest := tickets.min(initial=NONE)) != NONE:
            return storage.volumes[shelf.key_of(int(smallest))]
    if not (storage_class and storage_class.reach):
        return None
    # Which zone the provisioner will choose is not known: any that the class allows is assumed.
    return _new_volume(claim, storage, storage_class.reach)


def _new_volume(claim: Claim, storage: Storage, reach: Reach) -> PersistentVolume:
    name = f"pvc-{claim.uid}"
    spec: Manifest = {"csi": {"driver": _driver(claim, storage), "volumeHandle": name}}
    if reach != EVERYWHERE:
        terms = [{"matchExpressions": each.requirements} for each in reach]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return typed(PersistentVolume, {"metadata": {"name": name}, "spec": spec})


def _driver(claim: Claim, storage: Storage) -> str:
    provisioner = storage.classes[claim.class_name].provisioner
    return MIGRATED_DRIVERS.get(provisioner, provisioner)


def _around(node: str, claim: Claim, world: World) -> Reach:
    """Where a volume that is made for the node can be used. If no driver says, only there."""
    cluster = world.cluster
    keys: tuple[str, ...] = (HOSTNAME,)
    for each in cluster.objects(CSINode).get(node, CSINode()).spec.drivers or ():
        if each.name == _driver(claim, cluster.storage):
            keys = each.topology_keys or ()
    labels = cluster.nodes.objects[cluster.nodes.rows[node]].labels
    return (Selector.of({key: labels[key] for key in keys if key in labels}),)


def _bind(world: World, claim: Claim, volume: PersistentVolume) -> None:
    owner = ClaimRef(claim.namespace, claim.name, claim.uid)
    world.put(structs.replace(volume, spec=structs.replace(volume.spec, claim_ref=owner)))
    annotations = claim.annotations | {BIND_COMPLETED: "yes"}
    metadata = structs.replace(claim.metadata, annotations=annotations)
    spec = structs.replace(claim.spec, volume_name=volume.name)
    world.put(structs.replace(claim, metadata=metadata, spec=spec))
