"""The results as a grid of bar charts: a row for each mode and batch, a column for each network."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from scripts.benchmark.contenders import CONTENDERS, HEADLINE
from scripts.benchmark.machine import Machine
from scripts.benchmark.results import Row

_HEADLINE_COLOUR = "#1a5fb4"
_COLOURS = {"bridge": "#8fb6e8", "stock": "#e3b873", "peer": "#a3a9b0"}
_INCHES_PER_BAR = 0.24


def draw(machine: Machine, rows: Sequence[Row], path: Path) -> None:
    """Bars are speeds relative to each panel's fastest peer, or without one its slowest entry."""
    networks = list(dict.fromkeys(row.cell.network for row in rows))
    bands = sorted({(row.cell.mode, row.cell.batch) for row in rows})
    entered = {(row.cell.mode, entry.name) for row in rows for entry in row.entries}
    labels = {
        mode: [c.label for c in CONTENDERS if c.mode == mode and (mode, c.name) in entered]
        for mode, _ in bands
    }
    heights = [_INCHES_PER_BAR * len(labels[mode]) + 0.4 for mode, _ in bands]
    figure = Figure(figsize=(max(7, 2.2 + 2.6 * len(networks)), 0.7 + sum(heights)))
    figure.set_layout_engine("constrained")
    grid = figure.subplots(
        len(bands), len(networks), sharey="row", squeeze=False, height_ratios=heights
    )
    for row in rows:
        cell = row.cell
        axes = grid[bands.index((cell.mode, cell.batch)), networks.index(cell.network)]
        _panel(axes, row, labels[cell.mode])
    figure.suptitle(
        "Speed relative to the fastest peer (longer is faster)\n"
        f"float32, {machine.cores} cores of {machine.cpu}",
        fontsize=11,
    )
    figure.savefig(path, dpi=130)


def _panel(axes: Axes, row: Row, labels: list[str]) -> None:
    cell, peer, timed = row.cell, row.fastest_peer, row.timed.values()
    times = [entry.median_ms for entry in timed] or [1.0]
    baseline = peer.median_ms if peer else max(times)
    for entry in row.entries:
        position = labels.index(entry.label)
        if entry.status != "ok":
            axes.text(0, position, f" {entry.status}", va="center", fontsize=8, color="grey")
            continue
        speed, headline = baseline / entry.median_ms, entry.name == HEADLINE
        colour = _HEADLINE_COLOUR if headline else _COLOURS[entry.team]
        axes.bar_label(
            axes.barh(position, speed, height=0.72, color=colour),
            [f"{speed:.2f}x  {entry.format_ms()} ms"],
            padding=3,
            fontsize=8,
            fontweight="bold" if headline else "normal",
        )
    axes.set_title(f"{cell.network}, {cell.mode}, batch {cell.batch}", fontsize=9, loc="left")
    axes.set_yticks(range(len(labels)), labels, fontsize=9)
    axes.set(xticks=[], xlim=(0, 1.75 * baseline / min(times)), ylim=(len(labels) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)
