"""A convolution, a depthwise one and a pointwise one, with nothing stored between them."""

from collections.abc import Sequence

from ..runtime.arguments import Convolution
from ..runtime.plan import Plan, kernel
from ..runtime.records import Activation, PostOps, Window
from ..runtime.tensor import Tensor
from . import bands, depthwise, direct


@kernel
def forward(
    plan: Plan,
    *,
    src: Tensor,
    dst: Tensor,
    weights: Sequence[Tensor],
    windows: Sequence[Window],
    inner_post_ops: Sequence[PostOps],
    limits: tuple[float, float],
    post_ops: PostOps,
) -> None:
    """`weights` and `windows` are those of the three convolutions, as in `Convolution`.

    The first two apply `inner_post_ops` and then clip to `limits`.
    """
    first, second = (
        each._replace(activation=Activation("clip", *limits)) for each in inner_post_ops
    )
    plan.prefer(
        weights[0][0].size == src.shape[1] or src.shape[1] < plan.target.lanes,
        "the first convolution may be faster by Winograd's algorithm",
    )
    samples, channels = src.shape[0], weights[0].shape[0]
    wide = plan.image(samples, channels, *windows[0].positions(src.shape[2:]))
    mixed = plan.image(samples, channels, *dst.shape[2:])
    stages: list[bands.Stage] = [
        (direct.forward, Convolution(src, weights[0], wide, windows[0], 1, True, first)),
        (
            depthwise.forward,
            Convolution(wide, weights[1], mixed, windows[1], channels, True, second),
        ),
        (direct.forward, Convolution(mixed, weights[2], dst, windows[2], 1, True, post_ops)),
    ]
    bands.run(plan, stages)
