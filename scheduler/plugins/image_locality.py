import numpy as np

from scheduler.cluster.columns import Floats
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Plugin
from scheduler.framework.scoring import MAX_SCORE
from scheduler.objects.pods import Pod

_NEGLIGIBLE_BYTES = 23 * 2**20
_PLENTY_BYTES = 1000 * 2**20  # for each container


class ImageLocality(Plugin):
    """Prefers nodes that already have the pod's images."""

    scaled = True

    def score(self, pod: Pod, nodes: Nodes) -> Floats | float:
        table, containers = nodes.table, pod.spec.init_containers + pod.spec.containers
        worths = []
        for container in containers:
            if sizes := table.images.get(name := _tagged(container.image)):
                # An image that few nodes have counts for little, or they would get all its pods.
                worths.append((name, int(next(iter(sizes.values())) * (len(sizes) / len(table)))))
        low, high = _NEGLIGIBLE_BYTES, _PLENTY_BYTES * len(containers)
        if sum([worth for _, worth in worths]) <= low:
            return 0.0

        def compute() -> Floats:
            total = np.zeros(len(table))
            for name, worth in worths:
                total += table.has_image(name) * float(worth)
            scores: Floats = np.floor((total.clip(low, high) - low) * MAX_SCORE / (high - low))
            return scores

        return nodes.pick(table.memo.get((self.name, *worths, high), compute))


def _tagged(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
