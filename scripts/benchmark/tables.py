"""The results as Markdown."""

from collections.abc import Callable, Sequence

from scripts.benchmark.contenders import HEADLINE
from scripts.benchmark.machine import Machine
from scripts.benchmark.results import Entry, Row

_ABSENT = "-"


def markdown(machine: Machine, rows: Sequence[Row]) -> str:
    inference = [row for row in rows if row.cell.mode == "inference"]
    training = [row for row in rows if row.cell.mode == "training"]
    sections = {
        "Speed over the fastest peer": _summary(machine, rows),
        "Inference, median ms": _by_contender(inference, Entry.format_ms),
        "Training, median ms": _by_contender(training, Entry.format_ms),
        "Training, peak MiB": _by_contender(training, lambda entry: f"{entry.peak_mib:.0f}"),
        "Not timed": "\n".join(
            f"- {row.cell}, {entry.name}: {entry.status}, {entry.reason}"
            for row in rows
            for entry in row.entries
            if entry.status != "ok"
        ),
        "Machine": _machine(machine),
    }
    return "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items() if body)


def _summary(machine: Machine, rows: Sequence[Row]) -> str:
    header = ["Network", "Mode", "Batch", "GFLOP", "jax-bridge, ms", "Fastest peer, ms"]
    header += ["Speed over peer", "Share of peak"]
    lines = []
    for row in rows:
        cell, ours, peer = row.cell, row.timed.get(HEADLINE), row.fastest_peer
        if ours and peer:
            lines.append(
                [
                    cell.network,
                    cell.mode,
                    str(cell.batch),
                    f"{cell.flops / 1e9:.1f}",
                    ours.format_ms(),
                    f"{peer.format_ms()} ({peer.label})",
                    f"**{row.speed_over_peer(ours):.2f}x**",
                    f"{row.gflops(ours) / machine.peak_gflops:.0%}",
                ]
            )
    return _table(header, lines, text_columns=2)


def _by_contender(rows: Sequence[Row], figure: Callable[[Entry], str]) -> str:
    labels = list(dict.fromkeys(entry.label for row in rows for entry in row.entries))
    lines = []
    for row in rows:
        shown = {e.label: figure(e) if e.status == "ok" else e.status for e in row.entries}
        figures = [shown.get(label, _ABSENT) for label in labels]
        lines.append([row.cell.network, str(row.cell.batch), *figures])
    return _table(["Network", "Batch", *labels], lines, text_columns=1)


def _machine(machine: Machine) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    return (
        f"{machine.cores} cores of {machine.cpu} ({', '.join(machine.features)}), "
        f"{machine.system}; {versions}.\n\n"
        f"The measured float32 peak is {machine.peak_gflops:.0f} GFLOP/s. FLOPs are counted as "
        "for direct convolution, so Winograd can exceed it."
    )


def _table(header: list[str], lines: list[list[str]], text_columns: int) -> str:
    if not lines:
        return ""
    alignment = ["---"] * text_columns + ["---:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(line)} |" for line in (header, alignment, *lines))
