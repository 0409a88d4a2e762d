"""`python -m benchmarks.engine`: decisions a second, with no server and no I/O."""

import gc
import time
from collections.abc import Iterable, Sequence
from itertools import chain, islice

import click

from benchmarks.untuned import SCENARIOS, Scenario, expand
from benchmarks.workloads import Size, prerequisites
from scheduler.config import load_config
from scheduler.engine.engine import Engine
from scheduler.engine.offline import plans_between
from scheduler.engine.plans import Bind, Refuse
from scheduler.objects.meta import ApiObject
from scheduler.testing.memory import KINDS, decode

_A_DAY = 86_400.0
_PODS_A_SECOND = 1000  # about what an API server binds; it sets the pace of changes
OFFLINE = [name for name, scenario in SCENARIOS.items() if not scenario.round_trip]


def loaded(workload: str, size: Size) -> Engine:
    engine = Engine(load_config().profiles, seed=0)
    for manifest in chain(prerequisites(), SCENARIOS[workload].cluster(size)):
        if manifest["kind"] in KINDS:
            engine.state.update(decode(manifest), 0)
    return engine


def changes_during(scenario: Scenario, size: Size) -> list[tuple[int, ApiObject]]:
    """Each change, with the number of pods that are placed before it."""
    changes = islice(scenario.changes(size), size.pods * scenario.rate // _PODS_A_SECOND + 1)
    return [(i * _PODS_A_SECOND // scenario.rate, decode(each)) for i, each in enumerate(changes)]


def drain(engine: Engine, changes: Iterable[tuple[int, ApiObject]] = ()) -> int:
    """Places every pending pod, and returns how many there were. Victims leave at once."""
    placed, due = 0, dict(changes)
    for now, plan in plans_between(engine, 0, _A_DAY):
        if isinstance(plan, Bind):
            if change := due.get(placed):
                engine.state.update(change, now)
            placed += 1
        elif isinstance(plan, Refuse) and plan.victims:
            for victim in plan.victims:
                engine.state.delete(victim, now)
        else:
            why = plan.report.message if isinstance(plan, Refuse) else "it is being deleted"
            raise click.ClickException(f"{plan.pod.key} was not placed: {why}")
    return placed


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument(
    "workloads", type=click.Choice([*OFFLINE, "all", "untuned"]), nargs=-1, metavar="[WORKLOAD]..."
)
@click.option("--nodes", type=click.IntRange(3), default=5000)
@click.option("--pods", type=click.IntRange(2), help="The backlog: 3,000, or 600 with preemption.")
@click.option("--placed", type=click.IntRange(0), default=0, help="Pods that already run.")
def main(workloads: Sequence[str], nodes: int, pods: int | None, placed: int) -> None:
    """Time the engine alone on some workloads, `all` or `untuned`, by the CPU that it uses."""
    for workload in expand(workloads or ["all"], OFFLINE):
        size = Size.of(workload, nodes, pods, placed)
        engine, changes = loaded(workload, size), changes_during(SCENARIOS[workload], size)
        gc.collect()  # What the last workload left is not this one's cost.
        started = time.process_time()
        count = drain(engine, changes)
        each = (time.process_time() - started) / count
        click.echo(f"{workload:20}{1 / each:8,.0f} pods/s {each * 1e6:8,.0f} µs each")


if __name__ == "__main__":
    main()
