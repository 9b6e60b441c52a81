"""The arguments that all kernels of a family take, as one record for each direction.

A spec's `param` gives the fields by keyword, and stored programs hold those keywords. Images are
(N, C, *spatial) with channels last in memory.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields, replace
from typing import Any, ClassVar, Generic, Self, TypeVar, get_origin

from .records import Activation, PostOps, Window
from .tensor import Tensor

#: A `Tensor` for CPU kernels and an `Operand` for GPU kernels.
_T = TypeVar("_T")
#: One value each for the source, the weights and the result.
Triple = tuple[Tensor | None, Tensor | None, Tensor | None]
_NO_POST_OPS = PostOps()


@dataclass(frozen=True)
class Arguments:
    """A kernel may take one of these records after its plan, in place of keywords."""

    #: The keywords that differ from the names of their fields.
    keywords: ClassVar[Mapping[str, str]] = {}


@dataclass(frozen=True)
class Convolution(Arguments):
    """`dst = post_ops(conv(src, weights))`."""

    src: Tensor
    weights: Tensor  # (O, I / groups, *window), with any strides
    dst: Tensor
    window: Window
    groups: int
    exact: bool  # forbids algorithms that trade rounding error for speed
    post_ops: PostOps = _NO_POST_OPS

    @property
    def is_depthwise(self) -> bool:
        """Whether each channel has one filter of its own."""
        return self.src.shape[1] == self.dst.shape[1] == self.groups

    def mirrored(self) -> Self:
        """The transpose, as a convolution from `dst` to `src`. For one group, at stride 1."""
        window = self.window.mirrored()
        weights = self.weights.swapaxes(0, 1)[:, :, *[slice(None, None, -1)] * len(window.size)]
        return replace(self, src=self.dst, weights=weights, dst=self.src, window=window)


class SourceGradient(Convolution):
    """`src = post_ops(the gradient to the source)`, where `dst` is the gradient to the result.

    This is also the transposed convolution of `dst`.
    """

    keywords: ClassVar[Mapping[str, str]] = {"src": "diff_src", "dst": "diff_dst"}


class WeightsGradient(Convolution):
    """`weights = the gradient to the weights`, where `dst` is the gradient to the result."""

    keywords: ClassVar[Mapping[str, str]] = {"weights": "diff_weights", "dst": "diff_dst"}


@dataclass(frozen=True, kw_only=True)
class QuantizedConvolution(Convolution):
    """A convolution of 8-bit integers, each of which stands for `(value - zero point) * scale`."""

    scales: Triple
    zero_points: Triple
    exact: bool = True


@dataclass(frozen=True)
class Product(Arguments):
    """`out = post_ops(x @ y)`. Leading axes of `x` join its rows when `y` is a matrix."""

    x: Tensor
    y: Tensor
    out: Tensor
    transpose_x: bool
    transpose_y: bool
    post_ops: PostOps = _NO_POST_OPS


class XGradient(Product):
    """`x = out @ y.T`, where `out` is the gradient to the result."""

    keywords: ClassVar[Mapping[str, str]] = {"x": "x_grad", "out": "out_grad"}


class YGradient(Product):
    """`y = x.T @ out`, where `out` is the gradient to the result."""

    keywords: ClassVar[Mapping[str, str]] = {"y": "y_grad", "out": "out_grad"}


@dataclass(frozen=True, kw_only=True)
class QuantizedProduct(Product):
    """A product of 8-bit integers, scaled as in `QuantizedConvolution`."""

    scales: Triple
    zero_points: Triple
    transpose_x: bool = False


@dataclass(frozen=True)
class Pooling(Arguments):
    """`dst` = the maximum or the average of each window of `src`."""

    src: Tensor
    dst: Tensor
    window: Window  # the last one may hang over `window.high`
    pooling_type: str  # "max" or "avg"
    exclusive: bool  # whether an average leaves padding out of its count


@dataclass(frozen=True)
class PoolingGradient(Arguments):
    """`diff_src` = the gradient of `Pooling`. A maximum's goes to the first of equal values."""

    src: Tensor | None  # for a maximum
    dst: Tensor | None
    diff_dst: Tensor
    diff_src: Tensor
    window: Window
    pooling_type: str
    exclusive: bool


@dataclass(frozen=True)
class _Normalised(Arguments, Generic[_T]):
    src: _T
    scale: _T | None
    bias: _T | None
    #: With None the statistics are (C,), over the whole batch; otherwise they are (N, groups).
    groups: int | None
    epsilon: float


@dataclass(frozen=True)
class Norm(_Normalised[_T]):
    """`dst = activation(normalised * scale + bias + residual)`, and the statistics unless given."""

    dst: _T
    given_mean: _T | None
    given_variance: _T | None
    mean: _T | None
    variance: _T | None
    post_ops: PostOps


@dataclass(frozen=True)
class NormGradient(_Normalised[_T]):
    """The gradients of `Norm`: those of the last four fields that are present."""

    dst: _T | None  # where an activation followed a residual
    diff_dst: _T
    mean: _T
    variance: _T
    fixed_statistics: bool  # whether they were given, and so do not depend on `src`
    activation: Activation | None
    has_residual: bool
    diff_src: _T | None
    diff_scale: _T | None
    diff_bias: _T | None
    diff_residual: _T | None


def by_keyword(kernel: Callable[..., None]) -> Callable[..., None]:
    """A kernel as `function(plan, **keywords)`, whether it takes keywords or a record."""
    first, *rest = inspect.signature(kernel).parameters.values()
    record = rest and (get_origin(rest[0].annotation) or rest[0].annotation)
    if not (isinstance(record, type) and issubclass(record, Arguments)):
        return kernel
    known = {record.keywords.get(each.name, each.name): each for each in fields(record)}

    def call(plan: Any, **values: Any) -> None:
        signature.bind(plan, **values)
        kernel(plan, record(**{known[key].name: value for key, value in values.items()}))

    def parameter(key: str, default: Any) -> inspect.Parameter:
        default = first.empty if default is MISSING else default
        return inspect.Parameter(key, first.KEYWORD_ONLY, default=default)

    signature = inspect.Signature([first, *(parameter(k, f.default) for k, f in known.items())])
    call.__dict__["__signature__"] = signature
    return call
