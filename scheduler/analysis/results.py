"""The answers, as `-o json` prints them. A pod is named `namespace/name`."""

from typing import Any, Literal

import msgspec


class Answer(msgspec.Struct, rename="camel"):
    pass


class Why(Answer):
    """One rule, and the nodes that fail it."""

    plugin: str
    reason: str
    description: str
    count: int
    alone: int  # how many of the nodes fail nothing else
    examples: list[str]


class NodeVerdict(Answer):
    name: str
    feasible: bool
    reasons: list[str]  # in kube-scheduler's words
    details: list[str]  # with this node's numbers and names
    scores: dict[str, int]  # weighted, so that they add up to the total
    total: int | None


class Edit(Answer):
    kind: str
    description: str


class Suggestion(Answer):
    summary: str
    node: str
    changes: list[Edit]
    patch: list[dict[str, Any]]
    uncordon: list[str]
    delete: list[str]
    victims: list[str]


class SchedulerState(Answer):
    name: str
    lease: str | None
    state: Literal["running", "stopped", "absent", "unknown"]
    description: str
    last_event: str | None


Status = Literal["placed", "fits", "preempts", "unschedulable", "gated", "unserved", "refused"]


class Explanation(Answer):
    pod: str
    status: Status
    verdict: str
    node: str | None = None  # where it is, or would go
    message: str | None = None  # what a scheduler would write into its status
    policy: str = ""
    scheduler: SchedulerState | None = None
    causes: list[Why] = []
    nodes: list[NodeVerdict] = []  # the best first
    suggestions: list[Suggestion] = []
    notes: list[str] = []


class Placed(Answer):
    pod: str
    node: str
    workload: str
    origin: str | None = msgspec.field(default=None, name="from")  # for a pod that moved


class Pending(Answer):
    pod: str
    message: str
    workload: str
    origin: str | None = msgspec.field(default=None, name="from")
    causes: list[Why] = []  # for the first pod of a workload


class Evicted(Answer):
    pod: str
    node: str
    by: str
    moved_to: str | None


class Blocked(Answer):
    pod: str
    node: str
    budget: str
    message: str


class Usage(Answer):
    resource: str
    allocatable: int
    allocatable_in_use: int  # that of the nodes in use
    in_use: int  # what is requested on them
    before: int
    after: int


class Headroom(Answer):
    workload: str
    more: int
    message: str | None  # why the next does not fit; None if the count was cut off


class Drained(Answer):
    nodes: list[str]
    steps: int
    blocked: list[Blocked]
    unmanaged: list[str]  # no controller would create these pods again
    local_data: list[str]  # these lose an emptyDir


class Simulation(Answer):
    fits: bool
    placed: list[Placed]
    pending: list[Pending]
    evicted: list[Evicted]
    nodes: int
    nodes_used: int
    utilisation: list[Usage]
    policies: dict[str, str]  # by scheduler name
    seed: int = 0
    nodes_added: list[str] | None = None
    more_nodes_may_help: bool | None = None  # since no more than a limit are tried
    headroom: list[Headroom] | None = None
    drain: Drained | None = None
    compared: "Simulation | None" = None
    skipped: dict[str, int] = {}
    notes: list[str] = []
