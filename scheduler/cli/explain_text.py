"""An explanation for people: the verdict first, and never more than a screen."""

from collections.abc import Sequence

from msgspec import structs

from scheduler.analysis.results import Explanation, NodeVerdict, Why
from scheduler.analysis.words import counted, listed
from scheduler.cli.screen import Cell, Screen

_MOST_CAUSES = 6
_BEST_NODES = 3
_STYLES = {"placed": "bold green", "fits": "bold green", "preempts": "bold yellow"}


def show_explanation(found: Explanation) -> None:
    screen = Screen()
    screen.line(found.verdict, _STYLES.get(found.status, "bold red"))
    feasible = [each for each in found.nodes if each.feasible]
    if feasible:
        _show_scores(screen, feasible, found.node)
    if found.causes:
        refused = counted(len(found.nodes) - len(feasible), "node")
        screen.heading(f"What rules out the other {refused}" if feasible else "Why not")
        show_causes(screen, found.causes, 3 if feasible else _MOST_CAUSES)
    if found.suggestions:
        screen.heading("Any one of these places it (each was tried)")
        rows: list[list[Cell]] = [
            [
                (f"{number}.", "green"),
                f"{each.summary[0].upper()}{each.summary[1:]}: it goes to {each.node}.",
            ]
            for number, each in enumerate(found.suggestions, 1)
        ]
        screen.table(rows)
    elif found.status == "unschedulable" and found.causes and not feasible:
        screen.heading("No change to the pod was found that places it.")

    screen.line()
    if found.scheduler and (
        found.status in ("fits", "unserved") or found.scheduler.state == "stopped"
    ):
        screen.line(f"Scheduler {found.scheduler.name}: {found.scheduler.description}")
        if found.scheduler.last_event:
            screen.line(f"Last event: {found.scheduler.last_event}")
    if found.policy:
        screen.line(f"Decided by {found.policy}.", "dim")
    screen.notes(found.notes)


def show_causes(screen: Screen, causes: Sequence[Why], most: int, indent: int = 2) -> None:
    causes = _merge_mutual(causes)
    # A rule that alone keeps the pod off some node matters more than one that is merely common.
    shown = sorted(causes, key=lambda each: not each.alone)[:most]
    rows: list[list[Cell]] = []
    for each in (cause for cause in causes if cause in shown):
        named = any(name in each.description for name in each.examples)
        where = (
            ""
            if each.count > 3 or (named and (each.count == 1 or "(" in each.description))
            else f" ({listed(each.examples)})"
        )
        rows.append([(counted(each.count, "node"), "red"), each.description + where])
    screen.table(rows, ">", indent)
    screen.more(len(causes) - most, "rule", indent)


def _merge_mutual(causes: Sequence[Why]) -> list[Why]:
    """Replicas that repel each other fail two rules, which deserve one line."""
    merged: dict[str, Why] = {}
    for each in causes:
        key = each.description.replace("(their anti", "(its own anti")
        both = structs.replace(each, description=key.replace("(its own anti", "(mutual anti"))
        merged[key] = both if key in merged else each
    return list(merged.values())


def _show_scores(screen: Screen, feasible: list[NodeVerdict], chosen: str | None) -> None:
    """Nodes are the columns, since there are more plugins than fit a line."""
    ranked = sorted(feasible, key=lambda each: (-(each.total or 0), each.name != chosen))
    best = ranked[:_BEST_NODES] + [each for each in ranked[_BEST_NODES:] if each.name == chosen]
    plugins = [name for name in best[0].scores if any(each.scores[name] for each in best)]
    screen.heading("The best nodes, with weighted scores")
    # Cloud providers' node names are too long to stand side by side.
    is_roomy = sum(len(each.name) + 2 for each in best) < 44
    heads = [each.name if is_roomy else f"#{ranked.index(each) + 1}" for each in best]
    if not is_roomy:
        screen.table([[head, each.name] for head, each in zip(heads, best, strict=True)], ">")
    styles = ["bold green" if each.name == chosen else "bold" for each in best]
    rows: list[list[Cell]] = [["", *zip(heads, styles, strict=True)]]
    rows += [[name, *(str(each.scores[name]) for each in best)] for name in plugins]
    rows.append([("Total", "bold"), *zip((str(n.total) for n in best), styles, strict=True)])
    screen.table(rows, "<" + ">" * len(best))
