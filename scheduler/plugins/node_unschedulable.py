from collections.abc import Iterator

import numpy as np

from scheduler.cluster.columns import any_of
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.statuses import Refusal
from scheduler.objects.nodes import Taint
from scheduler.objects.pods import Pod

_CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")


class NodeUnschedulable(Plugin):
    """Keeps pods off cordoned nodes, unless they tolerate the cordon."""

    retry_on = frozenset()
    node_local = True

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        table = nodes.table
        cordoned = table.memo.get(
            _CORDON, lambda: np.array([node.spec.unschedulable for node in table.objects], bool)
        )
        if any_of(cordoned) and not any(each.tolerates(_CORDON) for each in pod.spec.tolerations):
            yield Refusal(nodes.pick(cordoned), "node(s) were unschedulable", unresolvable=True)
