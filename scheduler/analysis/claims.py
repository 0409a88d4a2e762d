"""What the API server and the volume controller make of a new claim."""

import msgspec
from msgspec import structs

from scheduler.analysis.documents import Manifest, typed
from scheduler.analysis.world import World
from scheduler.cluster.storage import Storage
from scheduler.cluster.storage_shelves import NONE
from scheduler.objects.storage import BIND_COMPLETED, ClaimRef, PersistentVolume
from scheduler.objects.storage import PersistentVolumeClaim as Claim

_IS_DEFAULT = {
    ("storageclass.kubernetes.io/is-default-class", "true"),
    ("storageclass.beta.kubernetes.io/is-default-class", "true"),
}


def create_claim(world: World, claim: Claim) -> None:
    """A claim that does not wait for its pod is bound at once, if it can be."""
    storage = world.cluster.storage
    if claim.spec.storage_class_name is None and not claim.class_name:
        classes = storage.classes.values()
        default = next((c.name for c in classes if c.annotations.items() & _IS_DEFAULT), "")
        claim = structs.replace(claim, spec=structs.replace(claim.spec, storage_class_name=default))
    if volume := _volume_for(claim, storage):
        owner = ClaimRef(claim.namespace, claim.name)
        world.put(structs.replace(volume, spec=structs.replace(volume.spec, claim_ref=owner)))
        annotations = claim.annotations | {BIND_COMPLETED: "yes"}
        claim = structs.replace(
            claim,
            metadata=structs.replace(claim.metadata, annotations=annotations),
            spec=structs.replace(claim.spec, volume_name=volume.name),
        )
    world.put(claim)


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
            return storage.volumes[shelf.key_of(smallest)]
    if not (storage_class and storage_class.reach):
        return None
    # Which zone the provisioner will choose is not known: any that the class allows is assumed.
    name = f"pvc-{claim.uid}"
    spec: Manifest = {"csi": {"driver": storage_class.provisioner, "volumeHandle": name}}
    if storage_class.allowed_topologies:
        terms = [{"matchExpressions": each.requirements} for each in storage_class.reach]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": msgspec.to_builtins(terms)}}
    return typed(PersistentVolume, {"metadata": {"name": name}, "spec": spec})
