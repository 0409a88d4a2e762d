"""Text for people: styled and wrapped on a terminal, plain when piped."""

import json
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec
from rich.console import Console
from rich.text import Text

from scheduler.analysis.words import counted

Cell = str | tuple[str, str]  # with a style

_QUIET_SECONDS = 0.5  # work that is quicker than this gets no progress bar


def printable(text: str) -> str:
    """Names and messages come from files and clusters, and must not reach a terminal as codes."""
    if not text.isprintable():
        text = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_json(answer: object) -> None:
    click.echo(json.dumps(msgspec.to_builtins(answer)))


class Screen:
    def __init__(self) -> None:
        self._console = Console(highlight=False, soft_wrap=True)
        self._width = self._console.width if self._console.is_terminal else None

    def line(self, text: str = "", style: str = "", indent: int = 0) -> None:
        self.table([[(text, style)]], indent=indent)

    def heading(self, text: str) -> None:
        self.line()
        self.line(text, "bold")

    def table(self, rows: Sequence[Sequence[Cell]], align: str = "", indent: int = 2) -> None:
        """`align` has `>` for each column that is set to the right. The last column wraps."""
        cells = [[_styled(each) for each in row] for row in rows]
        widths = [max(each.cell_len for each in column) for column in zip(*cells, strict=True)]
        for row in cells:
            line = Text(" " * indent)
            for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
                padding = " " * (width - cell.cell_len)
                if align[column : column + 1] == ">":
                    line += Text.assemble(padding, cell, "  ")
                elif column < len(row) - 1:
                    line += Text.assemble(cell, padding, "  ")
                else:
                    line += self._wrapped(cell, line.cell_len)
            line.rstrip()
            self._console.print(line)

    def more(self, hidden: int, what: str, indent: int = 2) -> None:
        if hidden > 0:
            self.line(f"and {counted(hidden, f'more {what}')}; -o json has all", "dim", indent)

    def bar(self, before: float, after: float, width: int = 24) -> str:
        """Shares from 0 to 1. What was added is drawn lighter."""
        plain = self._width is None or self._console.options.ascii_only
        old, new, free = "#+." if plain else "█▒·"
        filled = min(round(after * width), width)
        kept = min(round(before * width), filled)
        return (old * kept + new * (filled - kept)).ljust(width, free)

    def notes(self, notes: Sequence[str]) -> None:
        self.table([[("Note:", "yellow"), each] for each in notes], indent=0)

    def _wrapped(self, cell: Text, start: int) -> Text:
        if self._width is None:
            return cell
        start = min(start, self._width // 2) if self._width - start < 20 else start
        lines = textwrap.wrap(cell.plain, max(self._width - start, 10), break_on_hyphens=False)
        return Text(("\n" + " " * start).join(lines), cell.style)


def _styled(cell: Cell) -> Text:
    text, style = (cell, "") if isinstance(cell, str) else cell
    return Text(printable(text), style)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """On standard error, if that is a terminal. A total of 0 means that it is not known."""
    if not sys.stderr.isatty():
        yield lambda what, done, total: None
        return
    from rich.progress import BarColumn, Progress, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn()
    bar = Progress(
        *columns,
        TextColumn("{task.completed:,}"),
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task, due = bar.add_task("", total=None), time.monotonic() + _QUIET_SECONDS

    def show(what: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 0.1
            bar.update(task, description=printable(what), completed=done, total=total or None)
            bar.start()
            bar.refresh()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
