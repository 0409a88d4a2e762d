"""The ways in which a plugin says no."""

from dataclasses import dataclass
from enum import Enum

from msgspec import Struct

from scheduler.cluster.columns import Mask
from scheduler.objects.pods import Pod

UNSCHEDULABLE = "Unschedulable"


class Skip(Enum):
    """From PreFilter, PreScore or Bind: this plugin has nothing to do for this pod."""

    SKIP = "Skip"


SKIP = Skip.SKIP


class Refusal(Struct):
    """A filter's no, for some nodes."""

    nodes: Mask  # true for the nodes refused
    reason: str
    unresolvable: bool | Mask = False  # where evicting pods could not help
    rule: object = None  # the resource, term or constraint at fault, for whoever explains it


@dataclass(slots=True)
class Rejection:
    """A no to the pod as a whole."""

    message: str
    # The reason on the PodScheduled condition. Autoscalers add nodes only for Unschedulable.
    reason: str = UNSCHEDULABLE


@dataclass(slots=True)
class Candidate:
    """A node that the pod would fit if the victims went."""

    node: str
    victims: list[Pod]  # the most important first
    violations: int = 0  # how many of them a disruption budget protects


@dataclass(slots=True)
class NoRoom:
    """A PostFilter could not make room."""

    message: str
    keeps_nomination: bool = False


class PluginError(Exception):
    """A plugin or an extender failed. The pod is tried again after a backoff."""
