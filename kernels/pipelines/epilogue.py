"""The last step of every kernel: `activation(y * scale + bias + residual)`."""

import halide as hl

from .activations import activation


class Epilogue:
    """Its parameters are data, so that one compiled loop serves every combination.

    The activation is piecewise linear, unless `form` names a smooth one. NaN stays NaN.
    `kernels/halide/epilogue.py` binds absent tensors to neutral ones.
    """

    def __init__(self, rank: int, form: str = "linear") -> None:
        """`rank` is that of the result. Dimension 0 is its channels."""
        self.scale = hl.ImageParam(hl.Float(32), 1, "scale")
        self.bias = hl.ImageParam(hl.Float(32), 1, "bias")
        self.residual = hl.ImageParam(hl.Float(32), rank, "residual")
        self.activate = activation(form)
        self.inputs = [self.scale, self.bias, self.residual, *self.activate.inputs]

    def __call__(self, y: hl.Expr, channel: hl.Expr, *position: hl.Expr) -> hl.Expr:
        """The value to store for the result `y` at `[channel, *position]`."""
        return self.apply(y, channel, self.residual[(channel, *position)])

    def apply(self, y: hl.Expr, channel: hl.Expr, residual: hl.Expr) -> hl.Expr:
        """The same, for a caller that reads `self.residual` in a way of its own."""
        return self.activate(y * self.scale[channel] + self.bias[channel] + residual)
