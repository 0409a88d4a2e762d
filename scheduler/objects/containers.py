"""Containers, and the arithmetic of what they request."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from scheduler.objects.meta import Part
from scheduler.objects.quantities import ResourceList, nanos

Nanos = dict[str, int]


class Resources(Part, frozen=True):
    requests: ResourceList = {}


class ContainerPort(Part, frozen=True, rename={"host_ip": "hostIP", "host_port": "hostPort"}):
    host_port: int = 0
    host_ip: str = ""
    protocol: str = ""


class Container(Part, frozen=True):
    name: str = ""
    image: str = ""
    resources: Resources = Resources()
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""

    @property
    def is_sidecar(self) -> bool:
        """For an init container: whether it keeps running beside the others."""
        return self.restart_policy == "Always"


class ContainerStatus(Part, frozen=True):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: ResourceList = {}


def with_default_requests(container: dict[str, Any]) -> dict[str, Any]:
    """In a pod, but not in a template, a limit stands in for a missing request."""
    resources = container.get("resources", {})
    requests = resources.get("limits", {}) | resources.get("requests", {})
    return container | {"resources": resources | {"requests": requests}}


def exact(resources: ResourceList) -> Nanos:
    return {name: nanos(quantity) for name, quantity in resources.items()}


def summed(first: Nanos, second: Nanos) -> Nanos:
    return first | {name: first.get(name, 0) + amount for name, amount in second.items()}


def largest(lists: Iterable[Nanos]) -> Nanos:
    most: Nanos = {}
    for each in lists:
        most |= {name: max(most.get(name, 0), amount) for name, amount in each.items()}
    return most


def peak_request(
    containers: Sequence[Container],
    init_containers: Sequence[Container],
    request: Callable[[Container, bool], Nanos],
) -> Nanos:
    """The most that the containers need at any one time.

    `request` is told whether the container keeps running, since only those can be resized.
    """
    running: Nanos = {}
    stages = []
    for container in init_containers:
        if container.is_sidecar:
            running = summed(running, request(container, True))
        else:
            stages.append(summed(running, request(container, False)))
    for container in containers:
        running = summed(running, request(container, True))
    return largest([running, *stages]) if stages else running
