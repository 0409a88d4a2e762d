"""What `kubectl apply` or `helm install` would be given: workloads, and what goes with them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec import structs

from scheduler.analysis.claims import create_claim
from scheduler.analysis.documents import Document
from scheduler.analysis.kinds import KINDS, WORKLOAD_KINDS, Budget
from scheduler.analysis.shapes import Autoscaler, AutoscalerSpec
from scheduler.analysis.workloads import Identity, Workload, identity_of
from scheduler.analysis.world import World, decode_object
from scheduler.objects.meta import ApiObject, Metadata
from scheduler.objects.pods import Pod
from scheduler.objects.storage import PersistentVolume, PersistentVolumeClaim
from scheduler.objects.workloads import Namespace, PodDisruptionBudget

_NAME_LABEL = "kubernetes.io/metadata.name"
_AUTOSCALER = "HorizontalPodAutoscaler.autoscaling"
_ABOUT_PODS = re.compile(rb'"(replicas|instances|containers)"\s*:')


@dataclass
class Manifests:
    workloads: list[Workload] = field(default_factory=list)
    others: list[ApiObject] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    uncounted: list[str] = field(default_factory=list)  # the skipped ones that may run pods

    @classmethod
    def read(cls, documents: Iterable[Document], namespace: str) -> "Manifests":
        found = cls()
        workloads: dict[Identity, Workload] = {}  # one that is given twice is applied twice
        autoscalers: dict[Identity, AutoscalerSpec] = {}
        for serial, document in enumerate(documents):
            if document.kind == _AUTOSCALER:
                scaler = document.decode(Autoscaler)
                target = scaler.spec.scale_target_ref
                autoscalers[scaler.namespace or namespace, target.kind, target.name] = scaler.spec
            elif document.kind not in WORKLOAD_KINDS and document.kind not in KINDS:
                found.skipped[document.plain_kind] += 1
                if _may_run_pods(document):
                    found.uncounted.append(document.title)
            elif _is_idle_hook(document.decode(ApiObject)):
                found.skipped["Helm test or delete hook"] += 1
            elif document.kind in WORKLOAD_KINDS:
                workload = Workload.read(document, namespace, serial)
                workloads[workload.identity] = workload
            else:
                document.check_quantities()
                kind = KINDS[document.kind]
                found.others.append(decode_object(document, kind, namespace))
                if kind is PodDisruptionBudget:
                    budget = decode_object(document, Budget, namespace)
                    found.others.append(
                        Budget(budget.metadata, budget.spec)
                    )  # status is not applied
        for identity, workload in workloads.items():
            workload.autoscaler = autoscalers.get(identity)
        # `kubectl get all` lists a Deployment's ReplicaSets and pods beside it.
        found.workloads = [
            each
            for each in workloads.values()
            if (owned := ApiObject(each.metadata)).controller is None
            or identity_of(owned) not in workloads
        ]
        return found

    def ask_for(self, scheduler: str) -> None:
        for workload in self.workloads:
            workload.template["spec"]["schedulerName"] = scheduler

    def apply(self, world: World) -> list[Pod]:
        """Adds all but the new pods. Removes and returns the pods that those will replace."""
        cluster = world.cluster
        for item in sorted(self.others, key=lambda each: isinstance(each, PersistentVolumeClaim)):
            _put(world, item)
        for name in dict.fromkeys(each.metadata.namespace for each in self.workloads):
            if name not in cluster.objects(Namespace):
                _put(world, Namespace(Metadata(name=name)))

        replaced = list(_pods_of(world, {each.identity for each in self.workloads}))
        running = Counter(identity_of(pod) for pod in replaced if not pod.terminating)
        for pod in replaced:
            world.delete(pod)
        for workload in self.workloads:
            workload.running = running[workload.identity]
            workload.install(world)
        return replaced


def _pods_of(world: World, workloads: set[Identity]) -> Iterator[Pod]:
    seen, is_ours = world.state.seen, dict[object, bool]()
    for namespace, kind, name in sorted(workloads):
        if kind == "Pod" and (pod := seen.get(f"{namespace}/{name}")):
            yield pod
    for pod in seen.values():
        if owner := pod.controller:
            key = pod.metadata.namespace, owner.kind, owner.name  # to ask once for each
            if key not in is_ours:
                is_ours[key] = identity_of(pod) in workloads
            if is_ours[key]:
                yield pod


def _may_run_pods(document: Document) -> bool:
    """Such as a CronJob, or what an operator makes a StatefulSet of."""
    only_describes = document.plain_kind in ("CustomResourceDefinition", "ConfigMap", "Secret")
    return not only_describes and bool(_ABOUT_PODS.search(document.json))


def _is_idle_hook(item: ApiObject) -> bool:
    """`helm template` prints hooks that neither an install nor an upgrade runs."""
    hooks = item.annotations.get("helm.sh/hook")
    return hooks is not None and "install" not in hooks and "upgrade" not in hooks


def _put(world: World, item: ApiObject) -> None:
    is_new = item.key not in world.cluster.objects(type(item))
    if isinstance(item, PersistentVolumeClaim):
        if is_new:  # applying it again would leave it bound
            create_claim(world, item)
    elif isinstance(item, PersistentVolume):
        if is_new:
            world.put(structs.replace(item, status=structs.replace(item.status, phase="Available")))
    elif isinstance(item, Namespace):
        labels = {
            **world.cluster.namespace_labels(item.name),
            **item.labels,
            _NAME_LABEL: item.name,
        }
        world.put(Namespace(structs.replace(item.metadata, labels=labels)))
    else:
        world.put(item)
