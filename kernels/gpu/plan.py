"""What a GPU kernel is given: the card, and the arrays behind its arguments."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from ..runtime.call import Operand
from ..runtime.tensor import Decline, Tensor


@dataclass(frozen=True)
class Card:
    """Where a kernel will run."""

    #: None when there is no card to ask, as when exporting from another machine.
    capability: tuple[int, ...] | None = None
    #: Whether the CPU stands in for the card.
    interpret: bool = False


@dataclass
class Plan:
    """One traced run of a kernel."""

    card: Card
    inputs: Mapping[str, jax.Array]
    outputs: dict[str, jax.Array] = field(default_factory=dict)
    #: The names of the launches, for `explain`.
    steps: list[str] = field(default_factory=list)
    #: Why the kernel runs only when `implementation=` names it.
    doubt: str | None = None

    def require(self, condition: object, reason: str) -> None:
        """Declines the call unless `condition` holds."""
        if not condition:
            raise Decline(reason)

    def require_capability(self, major: int) -> None:
        """Declines the call if the card is known to be older than this."""
        if have := self.card.capability:
            version = ".".join(map(str, have))
            self.require(have[0] >= major, f"needs compute capability {major}.0, got {version}")

    def read(self, tensor: Operand) -> jax.Array:
        """The values of an input."""
        return jnp.transpose(self.inputs[tensor.name], self._axes(tensor))

    def write(self, tensor: Operand, value: jax.Array) -> None:
        """Sets an output to `value`, which takes its shape and dtype."""
        value = value.reshape(tensor.shape).astype(tensor.dtype)
        self.outputs[tensor.name] = jnp.transpose(value, np.argsort(self._axes(tensor)).tolist())

    def _axes(self, tensor: Operand) -> tuple[int, ...]:
        """The one permutation that a tensor's views amount to."""
        axes = Tensor.dense(range(tensor.ndim), tensor.dtype)
        for view, *arguments in tensor.views:
            self.require(view != "reshape", f"{tensor.name} is a reshaped view")
            axes = getattr(axes, view)(*arguments)
        return axes.shape
