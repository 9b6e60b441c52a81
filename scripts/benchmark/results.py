"""What a comparison found, and the figures derived from it."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from typing import Literal

from scripts.benchmark.contenders import Team
from scripts.benchmark.machine import Machine
from scripts.benchmark.workload import Cell


@dataclass
class Entry:
    """One contender in one cell. `error` is its relative L2 distance from stock JAX's results."""

    name: str
    label: str
    team: Team
    status: Literal["ok", "skipped", "failed"] = "ok"
    reason: str = ""
    error: float | None = None
    peak_mib: float | None = None
    rounds_ms: list[float] = field(default_factory=list)

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)

    def format_ms(self) -> str:
        return f"{self.median_ms:.{1 if self.median_ms < 100 else 0}f}"


@dataclass
class Row:
    cell: Cell
    entries: list[Entry]

    @property
    def timed(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.entries if entry.status == "ok"}

    @property
    def fastest_peer(self) -> Entry | None:
        peers = (entry for entry in self.timed.values() if entry.team == "peer")
        return min(peers, key=lambda entry: entry.median_ms, default=None)

    def speed_over_peer(self, entry: Entry) -> float | None:
        peer = self.fastest_peer
        return peer.median_ms / entry.median_ms if peer else None

    def gflops(self, entry: Entry) -> float:
        return self.cell.flops / entry.median_ms / 1e6


def to_json(machine: Machine, rows: list[Row]) -> str:
    cells = [
        {
            **dataclasses.asdict(row.cell),
            "flops": row.cell.flops,
            "contenders": [_record(row, entry, machine) for entry in row.entries],
        }
        for row in rows
    ]
    return json.dumps({"machine": dataclasses.asdict(machine), "cells": cells}, indent=1) + "\n"


def _record(row: Row, entry: Entry, machine: Machine) -> dict[str, object]:
    record = dataclasses.asdict(entry)
    if entry.status == "ok":
        record |= {
            "median_ms": entry.median_ms,
            "speed_over_fastest_peer": row.speed_over_peer(entry),
            "gflops": row.gflops(entry),
            "fraction_of_peak": row.gflops(entry) / machine.peak_gflops,
        }
    return record
