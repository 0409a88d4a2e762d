"""What `kubectl cordon` and `kubectl uncordon` make of a node."""

from scheduler.analysis.documents import typed
from scheduler.objects.nodes import Node, Taint

CONDITION_TAINTS = "node.kubernetes.io/"  # their prefix: the node is cordoned or unwell
CORDON_TAINT = f"{CONDITION_TAINTS}unschedulable"


def with_cordon(node: Node, cordoned: bool) -> Node:
    """The taint follows the field, as the node controller sees to."""
    taints = [each for each in node.spec.taints if each.key != CORDON_TAINT]
    if cordoned:
        taints.append(Taint(CORDON_TAINT, effect="NoSchedule"))
    spec = node.raw.get("spec", {}) | {"unschedulable": cordoned, "taints": taints}
    return typed(Node, node.raw | {"spec": spec})
