"""A simulation for people: the verdict first, and never more than a screen."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TypeVar

from scheduler.analysis.results import Drained, Headroom, Pending, Placed, Simulation, Usage
from scheduler.analysis.words import amount, counted, listed, resource_name
from scheduler.cli.explain_text import show_causes
from scheduler.cli.screen import Cell, Screen

T = TypeVar("T", Placed, Pending)

_MOST_PLACED, _MOST_PENDING = 8, 3
_LINES_FOR_CAUSES = 5


def show_simulation(found: Simulation) -> None:
    screen = Screen()
    runs = {"A: ": found, "B: ": found.compared} if found.compared else {"": found}
    for label, run in runs.items():
        screen.line(label + _verdict(run), "bold green" if run.fits else "bold red")
    if found.compared:
        _show_comparison(screen, found, found.compared)
    else:
        if found.drain:
            _show_blocked(screen, found.drain)
        _show_pending(screen, found)
        if found.headroom:
            _show_headroom(screen, found.headroom)
        elif found.fits or len(_by_workload(found.pending)) <= 1:
            _show_placed(screen, found)
        _show_usage(screen, found)
    screen.line()
    for label, run in runs.items():
        if sources := _sources(run):
            screen.line(f"{label}Decided by {sources}.", "dim")
    if found.skipped:
        kinds = [f"{count} {kind}" for kind, count in Counter(found.skipped).most_common()]
        screen.line(f"Skipped: {listed(kinds, 4)}.", "dim")
    screen.notes([*_side_effects(found), *found.notes])


def _verdict(found: Simulation) -> str:
    if found.drain:
        return _drain_verdict(found, found.drain)
    placed, pending, added = len(found.placed), len(found.pending), found.nodes_added
    how = "" if added is None else f" with {counted(len(added), 'new node')}"
    if pending:
        if found.more_nodes_may_help:
            how += ", and no more than that are tried"
        elif added is not None:
            how += ", and more such nodes would not help"
        return f"{pending:,} of {counted(placed + pending, 'pod')} would stay pending{how}."
    if not placed:
        return "There are no pods to place."
    how += f", by evicting {counted(len(found.evicted), 'pod')}" if found.evicted else ""
    return f"The pod fits{how}." if placed == 1 else f"All {placed:,} pods fit{how}."


def _drain_verdict(found: Simulation, drain: Drained) -> str:
    nodes = drain.nodes[0] if len(drain.nodes) == 1 else counted(len(drain.nodes), "node")
    what = f"Draining {nodes}" + (f" in {drain.steps:,} steps" if drain.steps > 1 else "")
    moves = f"{counted(sum(bool(each.origin) for each in found.placed), 'pod')} would move"
    if drain.blocked:
        stuck = listed(list(dict.fromkeys(each.node for each in drain.blocked)))
        return f"{what} is blocked: it would hang on {stuck}."
    if found.pending:
        return f"{what} strands {counted(len(found.pending), 'pod')}; {moves}."
    if drain.unmanaged:
        return f"{what} has room: {moves}, {len(drain.unmanaged):,} of them only if created again."
    return f"{what} is safe: {moves}."


def _by_workload(pods: Sequence[T]) -> list[list[T]]:
    groups = defaultdict[str, list[T]](list)
    for pod in pods:
        groups[pod.workload].append(pod)
    return sorted(groups.values(), key=len, reverse=True)


def _show_blocked(screen: Screen, drain: Drained) -> None:
    by_budget = defaultdict(list)
    for each in drain.blocked:
        by_budget[each.budget].append(each)
    if by_budget:
        screen.heading("Cannot be evicted")
    for group in list(by_budget.values())[:_MOST_PENDING]:
        pods = listed([f"{each.pod} on {each.node}" for each in group], 2)
        screen.line(f"{pods}: {group[0].message}", indent=2)
    screen.more(len(by_budget) - _MOST_PENDING, "budget")


def _show_pending(screen: Screen, found: Simulation) -> None:
    groups = _by_workload(found.pending)
    if groups:
        screen.heading("Stranded" if found.drain else "Pending")
    shown = groups[: 1 if found.drain and found.drain.blocked else _MOST_PENDING]
    for group in shown:
        group.sort(key=lambda each: not each.causes)  # the one that the causes are about leads
        first, names = group[0], listed([each.pod.partition("/")[2] for each in group], 2)
        origin = f" from {first.origin}" if first.origin and len(group) == 1 else ""
        screen.line(f"{first.workload}: {names}{origin}", indent=2)
        if not first.causes or first.message.startswith("gang "):
            screen.line(first.message.partition(" preemption: ")[0], "red", indent=4)
        # In a drain it goes without saying that nodes are cordoned, unless that is all.
        causes = [
            each for each in first.causes if not (found.drain and each.description == "cordoned")
        ]
        show_causes(screen, causes or first.causes, _LINES_FOR_CAUSES // len(shown), indent=4)
    screen.more(len(groups) - len(shown), "workload")


def _show_placed(screen: Screen, found: Simulation) -> None:
    groups = _by_workload(found.placed)
    most = _MOST_PLACED if found.fits else 2
    rows: list[list[Cell]] = []
    for group in groups[:most]:
        nodes = Counter(each.node for each in group)
        where = [name if count == 1 else f"{name} x{count}" for name, count in nodes.most_common()]
        if len(group) == 1 and group[0].origin:
            rows.append([group[0].pod, "", f"{group[0].origin} -> {group[0].node}"])
        else:
            few = listed(where) if len(listed(where)) < 40 else f"on {counted(len(nodes), 'node')}"
            rows.append([group[0].workload, counted(len(group), "pod"), few])
    if rows:
        screen.heading("Moved" if all(each.origin for each in found.placed) else "Placed")
    screen.table(rows, "<>")
    screen.more(len(groups) - most, "workload")


def _show_headroom(screen: Screen, counts: Sequence[Headroom]) -> None:
    screen.heading("Room for more replicas, each workload by itself")
    rows: list[list[Cell]] = []
    for each in sorted(counts, key=lambda each: each.more)[:_MOST_PLACED]:
        limit = (each.message or "at least").rpartition("available: ")[2]
        rows.append([each.workload, (f"+{each.more:,}", "bold"), (limit, "dim")])
    screen.table(rows, "<>")
    screen.more(len(counts) - _MOST_PLACED, "workload")


def _show_usage(screen: Screen, found: Simulation) -> None:
    screen.heading(f"Requested, with {found.nodes_used:,} of {counted(found.nodes, 'node')} in use")
    rows: list[list[Cell]] = []
    for each in found.utilisation:
        after, name = _share(each.after, each), each.resource
        bar = screen.bar(_share(each.before, each), after)
        figures = f"{amount(name, each.after)} of {amount(name, each.allocatable)}"
        change = f" (+{amount(name, each.after - each.before)})" if each.after > each.before else ""
        style = "red" if after > 0.9 else "cyan"
        rows.append([resource_name(name), (bar, style), f"{after:.0%}", figures + change])
    screen.table(rows, "<<>")


def _show_comparison(screen: Screen, *runs: Simulation) -> None:
    rows: list[list[Cell]] = [["", ("A", "bold"), ("B", "bold")]]
    rows.append(["Pods placed", *(f"{len(run.placed):,}" for run in runs)])
    rows.append(["Pods pending", *(f"{len(run.pending):,}" for run in runs)])
    rows.append(["Pods evicted", *(f"{len(run.evicted):,}" for run in runs)])
    rows.append(["Nodes in use", *(f"{run.nodes_used:,}" for run in runs)])
    if runs[0].nodes_added is not None:
        rows.append(["Nodes added", *(f"{len(run.nodes_added or ()):,}" for run in runs)])
    if runs[0].drain:
        rows.append(["Evictions blocked", *(f"{len(r.drain.blocked):,}" for r in runs if r.drain)])
    for counts in list(zip(*(run.headroom or () for run in runs), strict=True))[:_MOST_PLACED]:
        rows.append([f"More of {counts[0].workload}", *(f"{each.more:,}" for each in counts)])
    for usages in zip(*(run.utilisation for run in runs), strict=False):
        shares = (each.in_use / (each.allocatable_in_use or 1) for each in usages)
        name = resource_name(usages[0].resource)
        rows.append(
            [f"{name}, of nodes in use", *(f"{screen.bar(s, s, 12)} {s:4.0%}" for s in shares)]
        )
    screen.line()
    screen.table(rows, "<>>")


def _sources(run: Simulation) -> str:
    if len(set(run.policies.values())) == 1:
        return next(iter(run.policies.values()))
    return listed([f"{source} for {name}" for name, source in run.policies.items()])


def _side_effects(found: Simulation) -> list[str]:
    effects = []
    if found.evicted:
        fates = [
            f"{each.pod} ({'to ' + each.moved_to if each.moved_to else 'not placed again'})"
            for each in found.evicted
        ]
        effects.append(f"Preemption evicts {listed(fates)}.")
    if found.drain and found.drain.unmanaged:
        pods = listed(found.drain.unmanaged)
        effects.append(f"No controller creates {pods} again, so kubectl drain needs --force.")
    if found.drain and found.drain.local_data:
        pods = listed(found.drain.local_data)
        effects.append(f"emptyDir data is lost with {pods}: kubectl needs --delete-emptydir-data.")
    return effects


def _share(used: int, usage: Usage) -> float:
    return used / (usage.allocatable or 1)
