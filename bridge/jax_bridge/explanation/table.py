"""What `explain` returns, and how it prints."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Row:
    """One op, or one heavy piece of work that stayed with XLA."""

    op: str
    source: str
    shape: tuple[Any, ...]
    #: The kernels that run it; empty if XLA does.
    kernels: tuple[str, ...]
    fused: tuple[str, ...]
    #: The tensors that XLA transposes for it.
    conversions: tuple[str, ...]
    #: Why XLA does it, or part of it.
    reason: str
    #: Multiplications and additions of a direct convolution or product, times any scan's length.
    flops: int
    #: The time of one run alone, if it was measured.
    seconds: float | None = None


@dataclass(frozen=True)
class Explanation:
    """What `explain` found. It prints as a table."""

    rows: tuple[Row, ...]

    @property
    def kernel_share(self) -> float:
        """The share of convolution and product FLOPs that run on kernels."""
        total = sum(row.flops for row in self.rows)
        return sum(row.flops for row in self.rows if row.kernels) / total if total else 0.0

    def __repr__(self) -> str:
        if not self.rows:
            return "No convolution, norm, pool or product: XLA runs all of this function."
        notes = list(dict.fromkeys(row.reason for row in self.rows if row.reason))
        table = [["op", "result", "kernel", "fused", "converts", "MFLOP", "ms", "source"]]
        for row in self.rows:
            kernels = " + ".join(row.kernels) or "xla"
            table.append([
                row.op,
                "x".join(map(str, row.shape)),
                f"{kernels} [{notes.index(row.reason) + 1}]" if row.reason else kernels,
                ", ".join(row.fused),
                ", ".join(row.conversions),
                f"{row.flops / 1e6:.1f}" if row.flops else "",
                "" if row.seconds is None else f"{row.seconds * 1e3:.3f}",
                row.source,
            ])  # fmt: skip
        columns = [column for column in zip(*table, strict=True) if any(column[1:])]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]
        lines += ["", *(f"[{number}] {note}" for number, note in enumerate(notes, 1))]
        conversions = sum(len(row.conversions) for row in self.rows)
        counted = f"{conversions} layout conversion{'s' * (conversions != 1)}"
        lines.append(f"{self.kernel_share:.1%} of FLOPs on kernels; {counted}")
        return "\n".join(lines)
