"""Extenders, as a cycle sees them: it yields each HTTP call and is resumed with the answer."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.statuses import Candidate, PluginError, Refusal
from scheduler.objects.pods import Pod

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Call:
    extender: "Extender"
    verb: str
    body: bytes


class UnknownOutcome(PluginError):
    """A call failed, but the extender may have acted on it, or may yet."""


# Whoever runs these steps sends back each reply's body, or throws in a PluginError.
# None asks for no call, only that other work gets a turn: see `Stopwatch.is_overdue`.
Steps = Generator[Call | None, bytes, T]


class Extender(Protocol):
    """Each step passes its input through if the extender lacks the verb or may be ignored."""

    @property
    def name(self) -> str: ...

    @property
    def ignorable(self) -> bool: ...

    @property
    def binds(self) -> bool: ...

    def is_interested(self, pod: Pod) -> bool: ...

    def filter(self, pod: Pod, nodes: Nodes) -> Steps[list[Refusal]]: ...

    def prioritize(self, pod: Pod, nodes: Nodes) -> Steps[Floats | None]:
        """What to add to the nodes' totals, weight included."""

    def preempt(
        self, pod: Pod, candidates: Sequence[Candidate], cluster: Cluster
    ) -> Steps[Sequence[Candidate]]: ...

    def bind(self, pod: Pod, node: str) -> Steps[None]:
        """Raises even if the extender is ignorable, since the pod may be bound all the same."""
