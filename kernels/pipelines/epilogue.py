"""The last step of every kernel: `activation(y * scale + bias + residual)`."""

import halide as hl


class Epilogue:
    """Its parameters are data, so that one compiled loop serves every combination.

    The activation is piecewise linear: `slope` below zero, then clipped to `low` and `high`.
    `kernels/halide/epilogue.py` binds absent tensors to neutral ones.
    """

    def __init__(self, rank: int) -> None:
        """`rank` is that of the result. Dimension 0 is its channels."""
        self.scale = hl.ImageParam(hl.Float(32), 1, "scale")
        self.bias = hl.ImageParam(hl.Float(32), 1, "bias")
        self.residual = hl.ImageParam(hl.Float(32), rank, "residual")
        self.slope, self.low, self.high = (
            hl.Param(hl.Float(32), name) for name in ("slope", "low", "high")
        )
        self.inputs = [self.scale, self.bias, self.residual, self.slope, self.low, self.high]

    def __call__(self, y: hl.Expr, channel: hl.Expr, *position: hl.Expr) -> hl.Expr:
        """The value to store for the result `y` at `[channel, *position]`."""
        return self.activate(
            y * self.scale[channel] + self.bias[channel] + self.residual[(channel, *position)]
        )

    def activate(self, y: hl.Expr) -> hl.Expr:
        """The activation alone. NaN stays NaN."""
        clipped = hl.clamp(hl.select(y < 0, y * self.slope, y), self.low, self.high)
        return hl.select(is_nan(y), y, clipped)


def is_nan(value: hl.Expr) -> hl.Expr:
    """A test on the bits, because Halide and LLVM assume that no float is NaN."""
    return (hl.reinterpret(hl.Int(32), value) & 0x7FFFFFFF) > 0x7F800000
