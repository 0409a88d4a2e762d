"""Whether a chosen node still takes its pod, which may have waited minutes for a volume."""

from scheduler.cluster.model import Cluster
from scheduler.cluster.view import Nodes
from scheduler.framework.profile import Profile
from scheduler.framework.statuses import Rejection
from scheduler.objects.pods import Pod


def recheck(profile: Profile, cluster: Cluster, pod: Pod, node: str) -> Rejection | None:
    """Runs the filters that read only the node. For the others, the pod has kept its place."""
    nodes = Nodes(cluster, cluster.nodes.rows_of([node]))
    if not len(nodes):
        return Rejection("node(s) were deleted")
    for plugin in profile.filter:
        if profile.plugins[plugin.name].retry_on == frozenset():
            for refusal in plugin.filter(pod, nodes):
                if refusal.nodes[0]:
                    return Rejection(refusal.reason)
    return None
