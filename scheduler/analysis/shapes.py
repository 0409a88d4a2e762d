"""The fields of a workload that are read beside its pods' own, and the checks made of them."""

from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta

from scheduler.analysis.admission import PREFERRED, REQUIRED, containers
from scheduler.analysis.documents import Document, Manifest
from scheduler.objects.meta import ApiObject, Metadata, Part
from scheduler.objects.pods import PodSpec
from scheduler.objects.quantities import ResourceList
from scheduler.objects.storage import PersistentVolumeClaim

MAX_REPLICAS = 200_000
_Count = Annotated[int, Meta(ge=0, le=MAX_REPLICAS)]
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")

# A misspelling of one of these would silently change the answer.
_POD_FIELDS = (*PodSpec.__struct_encode_fields__, "hostNetwork", "priorityClassName")
_POD_FIELDS += ("runtimeClassName",)


class _Resources(Part, frozen=True):
    limits: ResourceList = {}


class _Port(Part, frozen=True):
    container_port: int = 0


class _Container(Part, frozen=True):
    resources: _Resources = _Resources()
    ports: tuple[_Port, ...] = ()


class _Term(Part, frozen=True):
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class _Preference(Part, frozen=True):
    pod_affinity_term: _Term = _Term()


class _Rules(Part, frozen=True):
    required_during_scheduling_ignored_during_execution: tuple[_Term, ...] = ()
    preferred_during_scheduling_ignored_during_execution: tuple[_Preference, ...] = ()


class _Affinity(Part, frozen=True):
    pod_affinity: _Rules = _Rules()
    pod_anti_affinity: _Rules = _Rules()


class _Ephemeral(Part, frozen=True):
    volume_claim_template: PersistentVolumeClaim | None = None


class _Volume(Part, frozen=True):
    ephemeral: _Ephemeral | None = None


class _AdmittedSpec(Part, frozen=True):
    containers: Annotated[tuple[_Container, ...], Meta(min_length=1)]
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources = _Resources()
    affinity: _Affinity = _Affinity()
    volumes: tuple[_Volume, ...] = ()
    host_network: bool = False
    priority_class_name: str = ""
    runtime_class_name: str = ""


class _Admitted(Part, frozen=True):
    spec: _AdmittedSpec


class _Scheduled(Part, frozen=True):
    spec: PodSpec
    metadata: Metadata = Metadata()


class _Ordinals(Part, frozen=True):
    start: Annotated[int, Meta(ge=0)] = 0


class ControllerSpec(Part, frozen=True):
    template: dict[str, Any] = {}
    selector: dict[str, Any] = {}
    replicas: _Count | None = None
    parallelism: _Count = 1
    completions: Annotated[int, Meta(ge=0)] | None = None
    completion_mode: str = ""
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[PersistentVolumeClaim, ...] = ()


class Controller(ApiObject, frozen=True):
    spec: ControllerSpec = ControllerSpec()


class _Target(Part, frozen=True):
    kind: str = ""
    name: str = ""


class AutoscalerSpec(Part, frozen=True):
    scale_target_ref: _Target = _Target()
    min_replicas: _Count = 1
    max_replicas: Annotated[int, Meta(ge=0)] = MAX_REPLICAS


class Autoscaler(ApiObject, frozen=True):
    spec: AutoscalerSpec = AutoscalerSpec()


def check_template(document: Document, template: Manifest, path: str) -> None:
    """Raises AnalysisError for what the API server would find malformed."""
    spec = document.convert(template, _Scheduled, path).spec
    document.convert(template, _Admitted, path)
    path, fields = f"{path}.spec", template["spec"]
    _check_names(document, fields, _POD_FIELDS, path)
    for container in containers(fields):
        where = f"{path}.containers[{container.get('name', '')}]"
        _check_names(document, container, ("resources", "ports"), where)
        resources = container.get("resources", {})
        _check_names(document, resources, ("requests", "limits"), f"{where}.resources")
    sides, affinity = ("nodeAffinity", "podAffinity", "podAntiAffinity"), fields.get("affinity", {})
    _check_names(document, affinity, sides, f"{path}.affinity")
    for side in affinity.keys() & sides:
        _check_names(document, affinity[side], (REQUIRED, PREFERRED), f"{path}.affinity.{side}")

    required = spec.affinity.node_affinity.required
    for index, term in enumerate((required and required.node_selector_terms) or ()):
        if any(each.operator not in _OPERATORS for each in term.match_expressions):
            where = f"{path}.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[{index}]"
            raise document.fault(where, f"an operator must be one of {', '.join(_OPERATORS)}")
    for index, each in enumerate(spec.topology_spread_constraints):
        known = each.when_unsatisfiable in ("DoNotSchedule", "ScheduleAnyway")
        if not (known and each.max_skew > 0 and each.topology_key):
            cause = "needs a topologyKey, a maxSkew over 0, and DoNotSchedule or ScheduleAnyway"
            raise document.fault(f"{path}.topologySpreadConstraints[{index}]", cause)


def _check_names(document: Document, part: Manifest, known: tuple[str, ...], path: str) -> None:
    """Only a near miss is refused: any other field may be one of a newer Kubernetes."""
    for name in part:
        if name not in known and (meant := _meant(name[:100], known)):
            raise document.fault(f"{path}.{name}", f"unknown field; did you mean {meant}?")


@lru_cache(maxsize=256)
def _meant(name: str, known: tuple[str, ...]) -> str | None:
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.85)), None)
