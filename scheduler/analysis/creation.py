"""From the manifest that a controller sends to the pod that a scheduler sees."""

import msgspec
from msgspec import structs

from scheduler.analysis.admission import admit, label_keys
from scheduler.analysis.claims import create_claim, create_ephemeral_claims
from scheduler.analysis.documents import Manifest, copied, typed
from scheduler.analysis.workloads import Workload
from scheduler.analysis.world import World
from scheduler.framework.routing import NAMESPACE_LABEL, should_route
from scheduler.objects.pods import Pod


class Creator:
    """For one workload. A pod is admitted only if it differs from the last in what that reads."""

    def __init__(self, world: World, workload: Workload) -> None:
        self.workload, self._world = workload, world
        self._label_keys = label_keys(workload.template["spec"])
        self._given: object = None
        self._admitted: _Admitted

    def create(self, manifest: Manifest) -> Pod:
        """With its claims made. Raises Refused."""
        world, metadata = self._world, manifest["metadata"]
        metadata["uid"] = world.new_uid()
        given = manifest["spec"], *map(metadata["labels"].get, self._label_keys)
        if given != self._given:
            self._admitted, self._given = _Admitted(world, manifest), given
        for template in self.workload.spec.volume_claim_templates:
            name, namespace = f"{template.name}-{metadata['name']}", metadata["namespace"]
            if f"{namespace}/{name}" not in world.cluster.storage.claims:
                own = structs.replace(template.metadata, name=name, namespace=namespace)
                create_claim(world, structs.replace(template, metadata=own))
        if self._admitted.owns_claims:
            create_ephemeral_claims(world, manifest)
        return self._admitted.copy_for(manifest)


class _Admitted:
    """A pod as the API server would store it, and as Berth's webhook would route it."""

    def __init__(self, world: World, manifest: Manifest) -> None:
        manifest = copied(manifest)
        admit(manifest, world.cluster)
        pod = typed(Pod, manifest)
        routed_to = world.cluster.namespace_labels(pod.namespace).get(NAMESPACE_LABEL)
        if routed_to and routed_to in world.policy.configured() and should_route(pod):
            manifest["spec"]["schedulerName"] = routed_to
            pod = typed(Pod, manifest)
        self.owns_claims = any(each.ephemeral for each in pod.mounts.claims)
        self._pod = pod
        self._spec = {"spec": msgspec.Raw(msgspec.json.encode(manifest["spec"]))}

    def copy_for(self, manifest: Manifest) -> Pod:
        first, own = self._pod, manifest["metadata"]
        metadata = structs.replace(
            first.metadata, name=own["name"], uid=own["uid"], labels=own["labels"]
        )
        pod = Pod(metadata, first.spec, first.status)
        if metadata.labels == first.metadata.labels and not self.owns_claims:
            pod.inherit(first)
        pod.__dict__["json"] = msgspec.json.encode(manifest | self._spec)  # as `decode` keeps it
        return pod
