"""A bar chart as SVG. It has no background, and its colours can be read on white and on black."""

from collections.abc import Iterator, Sequence

from benchmarks.trial import PEER, Figures

_INK = "#757d87"
_RUNNERS = {PEER: "#9aa1a9", "Berth": "#2f81f7"}
_PANELS = [
    ("Pods per second (more is better)", "pods_per_second", "{:,.0f}"),
    ("CPU ms per pod (less is better)", "cpu_ms_per_pod", "{:.1f}"),
]
_LEFT, _TOP, _PANEL, _LONGEST, _ROW, _BAR = 140, 62, 310, 250, 36, 13


def draw(title: str, rows: Sequence[tuple[str, Figures, Figures]]) -> str:
    """A row is a workload's name, with the peer's figures and Berth's."""
    width, height = _LEFT + len(_PANELS) * _PANEL, _TOP + len(rows) * _ROW
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="{_INK}">'
    )
    return "\n".join([head, f"<title>{title}</title>", *_shapes(title, rows), "</svg>\n"])


def _shapes(title: str, rows: Sequence[tuple[str, Figures, Figures]]) -> Iterator[str]:
    yield _text(_LEFT, 18, title, 'font-weight="bold"')
    for i, (runner, colour) in enumerate(_RUNNERS.items()):
        yield _bar(_LEFT + _PANEL + 130 * i, 7, _BAR, colour)
        yield _text(_LEFT + _PANEL + 130 * i + 18, 18, runner)
    for i, row in enumerate(rows):
        yield _text(_LEFT - 10, _TOP + i * _ROW + 18, row[0], 'text-anchor="end"')
    for panel, (heading, field, form) in enumerate(_PANELS):
        x = _LEFT + panel * _PANEL
        yield _text(x, _TOP - 14, heading, 'font-weight="bold"')
        pairs = [[getattr(figures, field) for figures in row[1:]] for row in rows]
        scale = _LONGEST / (max(map(max, pairs)) or 1)
        for i, pair in enumerate(pairs):
            for j, (value, colour) in enumerate(zip(pair, _RUNNERS.values(), strict=True)):
                y = _TOP + i * _ROW + j * (_BAR + 1)
                yield _bar(x, y, value * scale, colour)
                yield _text(x + value * scale + 5, y + 11, form.format(value), 'font-size="12"')


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{_BAR}" fill="{colour}"/>'


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" {style}>{text}</text>'
