"""New nodes, and how many of them or of a workload's replicas there is call for."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from scheduler.analysis.cordons import CONDITION_TAINTS
from scheduler.analysis.creation import Creator
from scheduler.analysis.documents import Progress, copied, typed
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.files import read_files
from scheduler.analysis.results import Headroom, Simulation
from scheduler.analysis.run import Run
from scheduler.analysis.workloads import Workload
from scheduler.analysis.world import World, decode_object
from scheduler.config.errors import quoted
from scheduler.objects.daemons import is_daemon
from scheduler.objects.nodes import HOSTNAME, Node
from scheduler.objects.storage import CSINode

MOST_NODES_ADDED = 5000
MOST_REPLICAS_TRIED = 50_000
_PASSING_TAINTS = (CONDITION_TAINTS, "ToBeDeletedByClusterAutoscaler")


def node_model(world: World, name: str) -> Node:
    """A node of the cluster, or else the one in that file."""
    if node := world.cluster.nodes.get(name):
        return node
    if not Path(name).is_file():
        raise AnalysisError(f"{quoted(name)} is neither a node nor a file")
    nodes = [each for each in read_files([name]) if each.kind == "Node"]
    if len(nodes) != 1:
        raise AnalysisError(f"{name} must hold one Node, not {len(nodes)}")
    nodes[0].check_quantities()
    return decode_object(nodes[0], Node, "")


def add_node_like(world: World, model: Node, number: int) -> str:
    """A healthy copy with no images, which runs the same DaemonSets. Returns its name."""
    name = f"{model.name}-new-{number}"
    while name in world.cluster.nodes.rows:
        name += "x"
    own_names = {model.name, model.labels.get(HOSTNAME)}
    labels = {  # drivers of local storage label each node with its name too
        key: name if value in own_names and ("node" in key or "host" in key) else value
        for key, value in model.labels.items()
    }
    manifest = copied(model.raw)
    manifest["metadata"] |= {"name": name, "uid": name, "labels": labels | {HOSTNAME: name}}
    taints = [each for each in model.spec.taints if not each.key.startswith(_PASSING_TAINTS)]
    manifest["spec"] = {"taints": taints}
    manifest["status"].pop("images", None)
    world.put(typed(Node, manifest))
    if drivers := world.cluster.objects(CSINode).get(model.name):
        world.put(structs.replace(drivers, metadata=structs.replace(drivers.metadata, name=name)))
    for pod in filter(is_daemon, world.cluster.pods.on(model.name)):
        metadata = structs.replace(pod.metadata, name=f"{pod.name}-{number}", uid=world.new_uid())
        world.put(structs.replace(pod, metadata=metadata).placed_on(name))
    return name


def with_nodes_added(run: Run, models: Sequence[Node], progress: Progress) -> Simulation:
    """The outcome with the fewest new nodes that place as many pods as any number would."""

    def attempt(count: int) -> Simulation:
        with run.trial():
            names = [add_node_like(run.world, models[i % len(models)], i + 1) for i in range(count)]
            run.settle()
            return structs.replace(run.outcome(), nodes_added=names)

    # A node for each waiting pod, of each model, is always enough.
    enough = min(len(run.world.engine.queue.entries) * len(models), MOST_NODES_ADDED)
    enough = enough if run.waiting() else 0
    too_few, best, steps = -1, attempt(enough), (enough + 1).bit_length()
    while enough - too_few > 1:
        progress("Adding nodes", steps - (enough - too_few).bit_length(), steps)
        count = (too_few + enough) // 2
        if len((outcome := attempt(count)).pending) <= len(best.pending):
            enough, best = count, outcome
        else:
            too_few = count
    best.more_nodes_may_help = bool(best.pending) and enough + len(models) > MOST_NODES_ADDED
    return best


def headroom(run: Run, workload: Workload, progress: Progress) -> Headroom:
    """How many replicas beyond its own fit, with nothing evicted for them."""
    world, creator = run.world, Creator(run.world, workload)
    with run.trial():
        for more in range(MOST_REPLICAS_TRIED):
            progress(f"Scaling {workload.title}", more, MOST_REPLICAS_TRIED)
            manifest = workload.replica(workload.replicas + more)
            manifest["spec"] = manifest["spec"] | {"preemptionPolicy": "Never"}
            pod = run.submit(creator, manifest)
            if pod is None:
                return Headroom(workload.title, more, "the API server would refuse it")
            if run.waiting([pod.key]):
                message = world.why_pending(pod).partition(" preemption: ")[0]
                return Headroom(workload.title, more, message)
    return Headroom(workload.title, MOST_REPLICAS_TRIED, None)
