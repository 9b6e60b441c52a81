"""Conversions between float32 and the narrow types, over flat memory."""

from collections.abc import Callable
from functools import partial

import halide as hl

from ..targets import Target
from . import Pipeline
from .floats import clip, strictly
from .tasks import parallelize

_Rule = Callable[[hl.Expr], hl.Expr]
_F16, _F32, _U16, _U32 = hl.Float(16), hl.Float(32), hl.UInt(16), hl.UInt(32)


class Storage:
    """Reads and writes tensors of a type as float32. A bfloat16 comes and goes as its bits."""

    def __init__(self, dtype: str) -> None:
        self.dtype, self._is_narrow = dtype, dtype == "bfloat16"

    def input(self, rank: int, name: str) -> hl.ImageParam:
        return hl.ImageParam(_U16 if self._is_narrow else _F32, rank, name)

    def load(self, stored: hl.Expr) -> hl.Expr:
        return _from_bfloat16(stored) if self._is_narrow else stored

    def store(self, value: hl.Expr) -> hl.Expr:
        return _to_bfloat16(value) if self._is_narrow else value


#: The types that pipelines bound by memory are compiled for.
STORAGES = Storage("float32"), Storage("bfloat16")


def pipelines(target: Target) -> dict[str, Callable[[], Pipeline]]:
    """16-bit floats come and go as their bits, in uint16."""
    rules: dict[str, tuple[hl.Type, _Rule]] = {
        "from_bfloat16": (_U16, _from_bfloat16),
        "to_bfloat16": (_F32, _to_bfloat16),
        "from_float16": (_U16, _from_float16),
        "to_float16": (_F32, _to_float16),
        "from_int8": (hl.Int(8), hl.f32),
        "to_int8": (_F32, lambda x: hl.i8(_to_integer(x, -128.0, 127.0))),
        "from_uint8": (hl.UInt(8), hl.f32),
        "to_uint8": (_F32, lambda x: hl.u8(_to_integer(x, 0.0, 255.0))),
        "unsigned": (hl.UInt(8), lambda x: x ^ 128),
        "spread": (hl.UInt(8), hl.u16),
        "spread_unsigned": (hl.UInt(8), lambda x: hl.u16(x ^ 128)),
    }
    if "f16c" in target.halide:
        rules["from_float16"] = _U16, lambda x: hl.f32(hl.reinterpret(_F16, x))
        rules["to_float16"] = _F32, lambda x: hl.reinterpret(_U16, hl.cast(_F16, x))
    return {name: partial(_each, target, *rule) for name, rule in rules.items()}


def _each(target: Target, element: hl.Type, rule: _Rule) -> Pipeline:
    src, dst, at = hl.ImageParam(element, 1, "src"), hl.Func("dst"), hl.Var("at")
    dst[at] = rule(src[at])
    sizes = parallelize(dst, elements=at)
    dst.vectorize(at, 2 * target.lanes, hl.TailStrategy.GuardWithIf)
    return Pipeline([src, *sizes], {"dst": dst})


def _from_bfloat16(x: hl.Expr) -> hl.Expr:
    """A bfloat16 is the upper half of a float32."""
    return hl.reinterpret(_F32, hl.u32(x) << 16)


def _to_bfloat16(x: hl.Expr) -> hl.Expr:
    """Rounds to nearest even. The carry could turn a NaN into a number, so NaN is set apart."""
    bits = hl.reinterpret(_U32, x)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    is_nan = (bits & 0x7FFFFFFF) > 0x7F800000
    return hl.u16(hl.select(is_nan, hl.u32(0x7FC0), rounded))


def _from_float16(x: hl.Expr) -> hl.Expr:
    """Moves the exponent's bias from 15 to 127. Subnormals count units of 2**-24."""
    sign, size = hl.u32(x & 0x8000) << 16, hl.u32(x & 0x7FFF)
    normal = (size << 13) + hl.select(size < 0x7C00, hl.u32(112 << 23), hl.u32(224 << 23))
    subnormal = hl.reinterpret(_U32, hl.f32(hl.i32(size)) * hl.f32(2**-24))
    return hl.reinterpret(_F32, sign | hl.select(size < 0x400, subnormal, normal))


def _to_float16(x: hl.Expr) -> hl.Expr:
    """Rounds to nearest even. Adding 0.5 leaves a subnormal's units in the low bits."""
    bits = hl.reinterpret(_U32, x)
    size = bits & 0x7FFFFFFF
    normal = hl.min((size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13, hl.u32(0x7C00))
    subnormal = hl.reinterpret(_U32, hl.reinterpret(_F32, size) + 0.5) - (126 << 23)
    rounded = hl.select(size > 0x7F800000, hl.u32(0x7E00), size < (113 << 23), subnormal, normal)
    return hl.u16(((bits >> 16) & 0x8000) | rounded)


def _to_integer(x: hl.Expr, low: float, high: float) -> hl.Expr:
    """Rounds to nearest even and saturates. NaN becomes 0, as it does in XLA."""
    number = strictly(lambda y: hl.select(hl.is_nan(y), 0.0, y), clip(x, low, high))
    return hl.i32(hl.round(number))
