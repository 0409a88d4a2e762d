from collections.abc import Iterator

from scheduler.cluster.columns import Floats
from scheduler.cluster.node_rules import HARD_EFFECTS, SOFT_EFFECTS, untolerated
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.scoring import MAX_SCORE, share_of_best
from scheduler.framework.statuses import Refusal
from scheduler.objects.pods import Pod


class TaintToleration(Plugin):
    """Keeps pods off nodes whose taints they do not tolerate, or away if the taint is soft."""

    retry_on = frozenset()
    node_local = True
    scaled = True

    def filter(self, pod: Pod, nodes: Nodes) -> Iterator[Refusal]:
        table, tolerations = nodes.table, pod.spec.tolerations
        refused = table.memo.get(
            (self.name, tolerations), lambda: untolerated(table, tolerations, HARD_EFFECTS) > 0
        )
        yield Refusal(nodes.pick(refused), "node(s) had untolerated taint(s)", True)

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float:
        table = nodes.table
        if not table.memo.get(SOFT_EFFECTS, lambda: untolerated(table, (), SOFT_EFFECTS).any()):
            return MAX_SCORE  # few clusters have any soft taint
        taints = nodes.pick(untolerated(table, pod.spec.tolerations, SOFT_EFFECTS))
        return MAX_SCORE - share_of_best(taints)
