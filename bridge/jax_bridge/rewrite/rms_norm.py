"""`X (V + M M + epsilon) ** -0.5 scale`: normalisation by the root mean square of each row."""

from ..op import BUILTIN
from .fusion import Fusion
from .graph import Node
from .norm import Geometry, affine_users
from .polynomial import Polynomial
from .walks import is_private, steps


def match(node: Node) -> Fusion | None:
    """The norm that this `reduce_sum` of squares is part of, if nothing else reads its steps."""
    square = node.inputs[0].made_by("square", "integer_pow", "mul")
    if not square or (x := square.inputs[0]).ndim < 2 or node.params["axes"] != (x.ndim - 1,):
        return None
    geometry = Geometry(x.shape, x.ndim - 1, x.ndim - 1, groups=1)
    moments = geometry.moments(x)
    for result in reversed(affine_users(x)):
        p = moments.read(result, moments.frame.whole)
        roots = [atom for atom in p.atoms if atom.kind == "inverse_rms"]
        if len(roots) != 1 or result.aval != x.aval:
            continue
        scale = p * (moments.input * Polynomial.of(roots[0])) ** -1
        leaves = [atom.detail for atom in scale.atoms if atom.kind == "leaf" and atom.axes <= {"k"}]
        if len(leaves) == len(scale.atoms) and is_private(
            [], steps(result, [x, *leaves]), [result]
        ):
            tensors = {"x": x}
            if scale != Polynomial.number(1):
                tensors["scale"] = geometry.per_channel(scale, x.dtype)
            return Fusion(
                BUILTIN["rms_norm"], tensors, {"epsilon": roots[0].detail}, node.origin, result
            )
    return None
