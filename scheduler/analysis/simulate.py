"""What would become of new workloads, of a drain, or of the pods that are pending."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scheduler.analysis import words
from scheduler.analysis.budgets import Budgets
from scheduler.analysis.creation import Creator
from scheduler.analysis.documents import Dump, Progress
from scheduler.analysis.drain import Drain, Drainer, select_nodes
from scheduler.analysis.errors import AnalysisError
from scheduler.analysis.gaps import gaps
from scheduler.analysis.growth import headroom, with_nodes_added
from scheduler.analysis.kinds import Budget
from scheduler.analysis.manifests import Manifests
from scheduler.analysis.policy import Policy
from scheduler.analysis.results import Simulation
from scheduler.analysis.run import Run
from scheduler.analysis.world import World
from scheduler.framework.routing import DEFAULT_SCHEDULER
from scheduler.objects.gangs import gang_of
from scheduler.objects.nodes import Node
from scheduler.objects.pods import Pod
from scheduler.objects.quantities import CPU, MEMORY
from scheduler.objects.workloads import PodDisruptionBudget


@dataclass(frozen=True)
class Question:
    """With neither manifests nor a drain, it is about the cluster's own pending pods."""

    manifests: Manifests | None = None
    drain: Drain | None = None
    node_models: Sequence[Node] = ()
    headroom: bool = False


def predict(world: World, dump: Dump, question: Question, progress: Progress) -> Simulation:
    if question.drain and PodDisruptionBudget in dump.forbidden:
        raise AnalysisError("a drain cannot be judged unless you may list poddisruptionbudgets")
    run, manifests = Run(world), question.manifests or Manifests()
    backlog = [pod for pod in world.backlog if not pod.terminating]
    for pod in backlog:
        world.put(pod)
        run.follow(pod)
    if question.manifests or question.drain:
        run.settle()
        run = Run(world)  # whatever became of those pods is the state that the question is put to
    replaced = manifests.apply(world)

    created = _create_pods(run, manifests, progress)
    drained = None
    if question.drain:
        keys = {pod.key for pod in created}
        drainer = Drainer(run, Budgets(world, is_new=lambda pod: pod.key in keys))
        nodes = select_nodes(world.cluster.nodes, question.drain.targets)
        drained = drainer.drain(nodes, question.drain, progress)
    models = question.node_models
    outcome = with_nodes_added(run, models, progress) if models else run.outcome()
    outcome.drain, outcome.skipped = drained, dict(manifests.skipped)
    outcome.seed = world.seed
    outcome.fits &= not (drained and drained.blocked)
    if question.headroom:
        scalable = [each for each in manifests.workloads if each.kind != "DaemonSet"]
        outcome.headroom = [headroom(run, each, progress) for each in scalable]

    notes = [*_notes(run, dump, question, created, replaced, backlog), *gaps(dump, run.waiting())]
    outcome.notes = list(dict.fromkeys(notes))
    return outcome


def compared(
    world: World, dump: Dump, question: Question, other: Policy, progress: Progress
) -> Simulation:
    """The outcome under the world's own policy, which holds that under the other."""
    # Two policies that both leave the workload to the defaults would compare nothing.
    specs = [each.template["spec"] for each in (question.manifests or Manifests()).workloads]
    names = {each.get("schedulerName", DEFAULT_SCHEDULER) for each in specs}
    if not names:
        pods = world.state.seen.values() if question.drain else world.backlog
        names = {pod.spec.scheduler_name for pod in pods}
    for policy in (world.policy, other):
        if policy.is_given:
            policy.stand_in_for(names)
    with world.trial():
        first = predict(world, dump, question, progress)
    world.use(other)
    first.compared = second = predict(world, dump, question, progress)
    first.notes = list(dict.fromkeys(first.notes + second.notes))
    return first


def _create_pods(run: Run, manifests: Manifests, progress: Progress) -> list[Pod]:
    """One at a time, in the order of the files."""
    nodes = len(run.world.cluster.nodes)
    total = sum(nodes if w.kind == "DaemonSet" else w.replicas for w in manifests.workloads)
    created: list[Pod] = []
    for workload in manifests.workloads:
        creator = Creator(run.world, workload)
        for manifest in workload.pods(run.world):
            progress("Placing pods", len(created), total)
            if pod := run.submit(creator, manifest):
                created.append(pod)
        run.pause()
    run.settle()
    return created


def _notes(
    run: Run,
    dump: Dump,
    question: Question,
    created: list[Pod],
    replaced: list[Pod],
    backlog: list[Pod],
) -> Iterator[str]:
    world = run.world
    yield from world.policy.notes
    for name in run.schedulers:
        yield from world.policy.serving(name).notes
    if question.manifests and (uncounted := question.manifests.uncounted):
        yield f"Any pods of {words.listed(uncounted)} are not counted."
    if replaced:
        yield f"Some workloads run already. Their {words.counted(len(replaced), 'pod')} made way."
    if backlog and (question.manifests or question.drain):
        pods = words.counted(len(backlog), "pending pod")
        yield f"The cluster's own {pods} had first pick, but the verdict leaves them out."
    if any(gang_of(p) and not world.profile(p.spec.scheduler_name).places_gangs for p in created):
        yield "kube-scheduler knows no gangs, so members that ask for it were placed one by one."
    if question.drain and not dump.live and not world.cluster.objects(Budget):
        yield "The cluster file holds no PodDisruptionBudgets, so none was honoured."
    if unsized := sum(not (p.requests.get(CPU) or p.requests.get(MEMORY)) for p in created):
        pods = words.counted(unsized, "pod")
        yield f"No CPU or memory is requested for {pods}, so none is counted."
