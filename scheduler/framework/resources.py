"""What the plugins that score by resources share."""

from collections.abc import Iterable, Mapping

from scheduler.framework.plugin import PluginArgs
from scheduler.objects.quantities import CPU, EPHEMERAL_STORAGE, MEMORY


class WeightedResource(PluginArgs, frozen=True):
    name: str
    weight: int = 1


CPU_AND_MEMORY = (WeightedResource(CPU), WeightedResource(MEMORY))
_ALWAYS_SCORED = (CPU, MEMORY, EPHEMERAL_STORAGE)


def scored_resources(
    resources: Iterable[WeightedResource], requests: Mapping[str, int]
) -> list[tuple[str, int, float]]:
    """Name, weight and the pod's request. A GPU or the like counts only if the pod wants one."""
    scored = []
    for each in resources or CPU_AND_MEMORY:
        request = requests.get(each.name, 0)
        if request or each.name in _ALWAYS_SCORED:
            scored.append((each.name, each.weight or 1, float(request)))
    return scored
