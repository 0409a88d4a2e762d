"""The kinds that are read: the scheduler's own, and those that decide what pods get created."""

from functools import lru_cache
from typing import ClassVar

from scheduler.cluster.model import OPTIONAL_KINDS, REQUIRED_KINDS
from scheduler.objects.meta import ApiObject, Part
from scheduler.objects.nodes import Toleration
from scheduler.objects.quantities import ResourceList
from scheduler.objects.selectors import LabelSelector


class PriorityClass(ApiObject, frozen=True):
    api_version: ClassVar[str] = "scheduling.k8s.io/v1"
    plural: ClassVar[str] = "priorityclasses"

    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class _Overhead(Part, frozen=True):
    pod_fixed: ResourceList = {}


class _Scheduling(Part, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(ApiObject, frozen=True):
    api_version: ClassVar[str] = "node.k8s.io/v1"
    plural: ClassVar[str] = "runtimeclasses"

    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class Limit(Part, frozen=True):
    type: str = ""
    min: ResourceList = {}
    max: ResourceList = {}
    default: ResourceList = {}
    default_request: ResourceList = {}
    max_limit_request_ratio: ResourceList = {}


class _Limits(Part, frozen=True):
    limits: tuple[Limit, ...] | None = None


class LimitRange(ApiObject, frozen=True):
    plural: ClassVar[str] = "limitranges"

    spec: _Limits = _Limits()


class _BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class _BudgetStatus(Part, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    desired_healthy: int = 0
    conditions: tuple[Part, ...] = ()  # all that a controller writes if it cannot count the pods


class Budget(ApiObject, frozen=True):
    """A PodDisruptionBudget as the eviction API reads it, which is more than a scheduler does."""

    plural: ClassVar[str] = "poddisruptionbudgets"

    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class ConfigMap(ApiObject, frozen=True):
    plural: ClassVar[str] = "configmaps"

    data: dict[str, str] = {}


class _Subject(Part, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class _Series(Part, frozen=True):
    last_observed_time: str = ""


class Event(ApiObject, frozen=True):
    plural: ClassVar[str] = "events"

    involved_object: _Subject = _Subject()
    reason: str = ""
    message: str = ""
    event_time: str | None = None
    last_timestamp: str | None = None
    series: _Series = _Series()

    @property
    def time(self) -> str:
        return self.series.last_observed_time or self.last_timestamp or self.event_time or ""


@lru_cache(maxsize=256)
def kind_name(api_version: str, kind: str) -> str:
    """As kubectl spells it: `Pod`, `Job.batch`. Another group's Job is another kind."""
    group = api_version.rpartition("/")[0]
    return f"{kind}.{group}" if group else kind


def name_of(kind: type[ApiObject]) -> str:
    return kind_name(kind.api_version, kind.__name__)


ADMISSION_KINDS: tuple[type[ApiObject], ...] = (PriorityClass, RuntimeClass, LimitRange)
# What makes up a cluster, for the model.
KINDS = {name_of(kind): kind for kind in REQUIRED_KINDS + OPTIONAL_KINDS + ADMISSION_KINDS}
WORKLOAD_KINDS = {
    *("Pod", "ReplicationController", "Job.batch"),
    *("Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps"),
}

_CLUSTER_SCOPED = {
    *("nodes", "namespaces", "priorityclasses", "runtimeclasses", "persistentvolumes"),
    *("storageclasses", "csidrivers", "csinodes", "volumeattachments"),
}


def is_namespaced(kind: type[ApiObject]) -> bool:
    return kind.plural not in _CLUSTER_SCOPED
