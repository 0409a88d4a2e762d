"""Pods, and what follows from their specs."""

from collections import OrderedDict
from collections.abc import Hashable
from datetime import datetime
from typing import ClassVar, NamedTuple, Self

from msgspec import json, structs

from scheduler.objects.affinity import Affinity, SpreadConstraint, Term, pieces, pod_terms
from scheduler.objects.containers import (
    Container,
    ContainerStatus,
    Nanos,
    Resources,
    exact,
    largest,
    peak_request,
    summed,
)
from scheduler.objects.meta import ApiObject, Derived, Part
from scheduler.objects.nodes import Toleration
from scheduler.objects.quantities import (
    CPU,
    MEMORY,
    PODS,
    ResourceList,
    is_counted,
    whole,
)
from scheduler.objects.volumes import NO_MOUNTS, Mounts, Volume, mounts_of

ANY_ADDRESS = "0.0.0.0"
# Scores charge a container that names no CPU or memory a little, so that such pods spread too.
# A node's totals of those charges are kept as two more resources.
NOMINAL = {CPU: "nominal cpu", MEMORY: "nominal memory"}
_NOMINAL_REQUESTS = exact({CPU: "100m", MEMORY: "200Mi"})
_NO_AFFINITY = Affinity()


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str | None  # None stands for the port, on whatever address


class PodSpec(Part, frozen=True):
    node_name: str = ""
    scheduler_name: str = "default-scheduler"
    priority: int = 0
    preemption_policy: str = ""
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: ResourceList = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity = _NO_AFFINITY
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    scheduling_gates: tuple[dict[str, str], ...] = ()
    volumes: tuple[Volume, ...] = ()
    termination_grace_period_seconds: int = 30
    # Typed only to tell that a pod needs what Berth lacks.
    resource_claims: tuple[Part, ...] = ()
    workload_ref: Part | None = None
    scheduling_group: Part | None = None


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class PodStatus(Part, frozen=True):
    phase: str = ""
    reason: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()


class _Needs(NamedTuple):
    """What follows from a pod's containers and affinity. It is shared: never write to it."""

    requests: dict[str, int]
    nominal_requests: dict[str, int]
    footprint: dict[str, int]
    terms: tuple[Term, ...]
    host_ports: tuple[HostPort, ...]
    marks: tuple[Hashable, ...]
    sources: tuple[tuple[Container, ...], Affinity, tuple[ContainerStatus, ...]]


_NO_CONDITION = Condition()
_MOST_RECENT_NEEDS = 2048
_recent_needs = OrderedDict[bytes, _Needs]()  # by all the fields that go into them
_encode = json.Encoder().encode


class Pod(ApiObject, frozen=True):
    plural: ClassVar[str] = "pods"

    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    def keeps_json(self) -> bool:
        return not self.spec.node_name

    @property
    def node_name(self) -> str:
        return self.spec.node_name

    @property
    def priority(self) -> int:
        return self.spec.priority

    def condition(self, kind: str) -> Condition:
        """The condition of that type; a blank one if the pod has none."""
        for each in self.status.conditions:  # a quarter of the time of next()
            if each.type == kind:
                return each
        return _NO_CONDITION

    @property
    def requests(self) -> dict[str, int]:
        """What the kubelet sets aside: CPU in millicores, the rest in bytes or items."""
        return self._needs.requests

    @property
    def nominal_requests(self) -> dict[str, int]:
        """The requests that NodeResourcesFit scores by. Like upstream, without pod-level ones."""
        return self._needs.nominal_requests

    @property
    def footprint(self) -> dict[str, int]:
        """All that the pod adds to its node's totals."""
        return self._needs.footprint

    @property
    def terms(self) -> tuple[Term, ...]:
        return self._needs.terms

    @property
    def host_ports(self) -> tuple[HostPort, ...]:
        return self._needs.host_ports

    @Derived
    def mounts(self) -> Mounts:
        return mounts_of(self.metadata, self.spec.volumes)

    @property
    def marks(self) -> tuple[Hashable, ...]:
        """What the pod holds on its node that matters to other pods, each thing once."""
        marks, mounts = self._needs.marks, self.mounts
        return marks if mounts is NO_MOUNTS else marks + mounts.marks

    def placed_on(self, node: str) -> Self:
        """This pod as it will be once bound."""
        placed = structs.replace(self, spec=structs.replace(self.spec, node_name=node))
        placed.inherit(self)
        return placed

    def counts_like(self, other: "Pod") -> bool:
        """Whether swapping one copy of a placed pod for the other changes no count."""
        return (
            self.spec == other.spec
            and self.labels == other.labels
            and self.terminating == other.terminating
            and self.status.container_statuses == other.status.container_statuses
            and self.status.init_container_statuses == other.status.init_container_statuses
            and self._resize_is_infeasible == other._resize_is_infeasible
        )

    def inherit(self, twin: "Pod") -> None:
        """Take over what has been worked out for a copy that counts alike."""
        derived = self.__dict__
        derived["_needs"], derived["mounts"] = twin._needs, twin.mounts

    @Derived
    def _needs(self) -> _Needs:
        """Replicas share one, which saves a large cluster most of its start-up time and memory."""
        spec, status = self.spec, self.status
        key = _encode(
            (
                spec.containers,
                spec.init_containers,
                spec.resources,
                spec.overhead,
                spec.affinity,
                self.metadata.namespace,
                status.container_statuses,
                status.init_container_statuses,
                bool(status.conditions) and self._resize_is_infeasible,
            )
        )
        needs = _recent_needs.get(key)
        if needs is None:
            needs = _recent_needs[key] = self._work_out_needs()
            if len(_recent_needs) > _MOST_RECENT_NEEDS:
                _recent_needs.popitem(last=False)
        # These equal the pod's own, which can go: a fifth of a large cluster's memory.
        containers, affinity, statuses = needs.sources
        structs.force_setattr(spec, "containers", containers)
        structs.force_setattr(spec, "affinity", affinity)
        structs.force_setattr(status, "container_statuses", statuses)
        return needs

    def _work_out_needs(self) -> _Needs:
        spec, pod_level = self.spec, self.spec.resources.requests
        requests = scored = charged = self._total({}, pod_level)
        if pod_level or not self._names_cpu_and_memory:
            scored = charged = self._total(_NOMINAL_REQUESTS, {})
        if pod_level:
            absent = {name: n for name, n in _NOMINAL_REQUESTS.items() if name not in requests}
            charged = self._total(absent, pod_level)
        charges = {label: charged.get(name, 0) for name, label in NOMINAL.items()}
        terms = () if spec.affinity is _NO_AFFINITY else pod_terms(spec.affinity, self.namespace)
        sidecars = [each for each in spec.init_containers if each.is_sidecar]
        ports = [
            HostPort(port.host_port, port.protocol or "TCP", port.host_ip or ANY_ADDRESS)
            for container in (*spec.containers, *sidecars)
            for port in container.ports
            if port.host_port > 0
        ]
        held = {each for port in ports for each in (port, port._replace(address=None))}
        footprint = requests | charges | {PODS: 1}
        sources = spec.containers, spec.affinity, self.status.container_statuses
        marks = (*terms, *pieces(terms), *held)
        return _Needs(requests, scored, footprint, terms, tuple(ports), marks, sources)

    @property
    def _names_cpu_and_memory(self) -> bool:
        return not self._resize_is_infeasible and all(
            CPU in each.resources.requests and MEMORY in each.resources.requests
            for each in self.spec.containers + self.spec.init_containers
        )

    @property
    def _resize_is_infeasible(self) -> bool:
        return self.condition("PodResizePending").reason == "Infeasible"

    def _total(self, defaults: Nanos, pod_level: ResourceList) -> dict[str, int]:
        reported = self.status.container_statuses + self.status.init_container_statuses
        statuses = {status.name: status for status in reported}

        def request(container: Container, resizable: bool) -> Nanos:
            named = container.resources.requests
            wanted, status = exact(named), statuses.get(container.name)
            if resizable and status and status.resources is not None:
                actual, allocated = status.resources.requests, status.allocated_resources
                if not named == actual == allocated:
                    held = [exact(actual), exact(allocated)]
                    wanted = largest(held if self._resize_is_infeasible else [wanted, *held])
            return defaults | wanted

        total = peak_request(self.spec.containers, self.spec.init_containers, request)
        for name, amount in exact(pod_level).items():
            if name in (CPU, MEMORY) or name.startswith("hugepages-"):
                total[name] = amount
        return {
            name: whole(name, amount)
            for name, amount in summed(total, exact(self.spec.overhead)).items()
            if is_counted(name)
        }
