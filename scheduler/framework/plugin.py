"""The plugin base class, and a protocol for each extension point.

A plugin implements the methods of the points that it serves. Filters and scores are called once
for each pod, with many nodes, and answer with arrays. They, PreFilter and PostFilter also run
in trials (wake-up tests, preemption), so they must change nothing.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

import msgspec

from scheduler.cluster.columns import Floats
from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.statuses import Candidate, NoRoom, Refusal, Rejection, Skip
from scheduler.objects.pods import Pod

if TYPE_CHECKING:
    from scheduler.framework.filtering import Verdict

_LONGEST_PERMIT_SECONDS = 900.0


class Change(StrEnum):
    """What can happen in a cluster that might let a waiting pod fit."""

    NODE = "node"  # one was added, removed or changed
    POD_LEFT = "pod left"  # a placed or nominated pod went, shrank or lost labels
    POD_CAME = "pod came"  # a pod was placed, or gained labels
    OTHER = "other"  # an object of any other kind was added, removed or changed


class PluginArgs(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Base of a plugin's `pluginConfig` args. A ValueError from `__post_init__` refuses them."""


class Plugin:
    name: ClassVar[str]  # the class's name, unless it sets another
    Args: ClassVar[type[PluginArgs]] = PluginArgs

    # What can lift this plugin's refusal, beside any change to a node. None means that it may
    # read anything, so the pods that it refused are tried after any change, and on a timer.
    retry_on: ClassVar[Set[Change] | None] = None
    # Whether a node or pod event can lift a refusal only on the node where it happened.
    node_local: ClassVar[bool] = False
    # Whether a failure message counts all of this filter's refusals of a node, or the first.
    reports_all: ClassVar[bool] = False
    # Whether `score` already gives whole numbers from 0 to 100.
    scaled: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    def __init__(self, args: Any = None) -> None:
        self.args = self.Args() if args is None else args


class Outside(Protocol):
    """The network and the clock, which the core gets in no other way. Failures raise."""

    def now(self) -> float:
        """Seconds since 1970."""

    async def sleep(self, seconds: float) -> None: ...
    async def get(self, path: str) -> bytes:
        """From the API server."""

    async def fetch(self, url: str, headers: Mapping[str, str], seconds: float) -> bytes:
        """From anywhere, without the cluster's credentials."""


class Api(Outside, Protocol):
    """What the waiting hooks are handed."""

    cluster: Cluster  # the live model, to read

    async def post(self, path: str, body: object) -> bytes: ...
    async def patch(self, path: str, body: object) -> bytes:
        """A JSON merge patch."""

    async def bind(self, pod: Pod, node: str) -> None:
        """Post a Binding. If its fate is unknown, Berth finds out before it frees the room."""


@runtime_checkable
class Refresh(Protocol):
    name: ClassVar[str]
    refresh_seconds: float

    async def refresh(self, outside: Outside) -> None:
        """Fetch data: before the first decision, then that long after each time."""


@runtime_checkable
class Measured(Protocol):
    def metrics(self) -> Mapping[str, float]:
        """Is called at each scrape."""


@runtime_checkable
class PreEnqueue(Protocol):
    name: ClassVar[str]

    def pre_enqueue(self, pod: Pod) -> Rejection | None:
        """A rejection gates the pod: it is not tried, and nothing is written to it."""


@runtime_checkable
class QueueSort(Protocol):
    name: ClassVar[str]

    def queue_order(self, pod: Pod, queued_at: float) -> tuple[Any, ...]:
        """The pod with the smallest key is tried first."""


@runtime_checkable
class PreFilter(Protocol):
    name: ClassVar[str]

    def pre_filter(self, pod: Pod, cluster: Cluster) -> Rejection | Set[str] | Skip | None:
        """Reject the pod, name the only nodes worth trying, or skip this plugin's filter."""


@runtime_checkable
class Filter(Protocol):
    name: ClassVar[str]
    reports_all: ClassVar[bool]

    def filter(self, pod: Pod, nodes: Nodes) -> Iterable[Refusal]:
        """One refusal for each rule. Pods are counted through `nodes`, to honour its overlays."""


@runtime_checkable
class PostFilter(Protocol):
    name: ClassVar[str]

    def post_filter(self, pod: Pod, verdict: "Verdict") -> Sequence[Candidate] | NoRoom:
        """No node fits: propose evictions. The cycle takes the least harmful candidate."""


@runtime_checkable
class PreScore(Protocol):
    name: ClassVar[str]

    def pre_score(self, pod: Pod, nodes: Nodes) -> Skip | None: ...


@runtime_checkable
class Score(Protocol):
    name: ClassVar[str]
    scaled: ClassVar[bool]

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float | None:
        """Higher is better. A single number holds for all the nodes; None skips the plugin."""


@runtime_checkable
class NormalizeScore(Protocol):
    def normalize_score(self, pod: Pod, scores: Floats) -> Floats:
        """Bring raw scores to 0..100. Without it, the lowest becomes 0 and the highest 100."""


@runtime_checkable
class Reserve(Protocol):
    name: ClassVar[str]

    def reserve(self, pod: Pod, node: str, cluster: Cluster) -> Rejection | None: ...

    def unreserve(self, pod: Pod, node: str, cluster: Cluster) -> None:
        """The pod will not be bound after all. Also called if `reserve` never ran."""


@runtime_checkable
class Permit(Protocol):
    name: ClassVar[str]

    async def permit(self, pod: Pod, node: str, api: Api) -> Rejection | None:
        """May wait, with the pod's room held, up to the plugin's `permit_seconds` (900 at most)."""


@runtime_checkable
class PreBind(Protocol):
    name: ClassVar[str]

    async def pre_bind(self, pod: Pod, node: str, api: Api) -> Rejection | None: ...


@runtime_checkable
class Bind(Protocol):
    name: ClassVar[str]

    async def bind(self, pod: Pod, node: str, api: Api) -> Rejection | Skip | None: ...


@runtime_checkable
class PostBind(Protocol):
    name: ClassVar[str]

    async def post_bind(self, pod: Pod, node: str, api: Api) -> None: ...


def permit_seconds(plugin: Permit) -> float:
    return min(getattr(plugin, "permit_seconds", _LONGEST_PERMIT_SECONDS), _LONGEST_PERMIT_SECONDS)


def permit_timeout(plugin: Permit) -> Rejection:
    waited = f"{permit_seconds(plugin):g}s"
    return Rejection(f"rejected due to timeout after waiting {waited} at plugin {plugin.name}")
