"""oneDNN's C API, with Python lifetimes and errors."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from ..runtime import native
from ..runtime.tensor import Decline, Tensor

_DTYPES = {
    "float32": "f32", "bfloat16": "bf16", "float16": "f16", "int32": "s32", "int8": "s8",
    "uint8": "u8",
}  # fmt: skip


@functools.cache
def tables() -> Any:
    """Each primitive's parameter names and each argument's role, as the headers give them."""
    return json.loads((native.FOLDER / "onednn.json").read_text())


def constant(name: str) -> int:
    """The value of the enumerator `dnnl_<name>`."""
    value = getattr(native.load().lib, f"dnnl_{name}", None)
    if not isinstance(value, int):
        raise ValueError(f"oneDNN has no constant dnnl_{name}")
    return value


def invoke(function: str, *arguments: Any) -> None:
    """Calls a function that returns a status. A problem that oneDNN refuses is a `Decline`."""
    ffi, lib = native.load().ffi, native.load().lib
    status = getattr(lib, function)(*arguments)
    if status == lib.dnnl_out_of_memory:
        raise MemoryError(f"{function} ran out of memory")
    if status:
        name = function.removeprefix("dnnl_").partition("_primitive_desc")[0]
        verdict = ffi.string(lib.dnnl_status2str(status)).decode().replace("_", " ")
        raise Decline(f"oneDNN's {name} answers '{verdict}' for these shapes, types and options")


def create(kind: str, function: str, *arguments: Any) -> Any:
    """A new `dnnl_<kind>_t` that is destroyed when Python drops it."""
    ffi, lib = native.load().ffi, native.load().lib
    made = ffi.new(f"dnnl_{kind}_t *")
    invoke(function, made, *arguments)
    return ffi.gc(made[0], getattr(lib, f"dnnl_{kind}_destroy"))


def dims(values: Sequence[int]) -> Any:
    """A `dnnl_dims_t`."""
    if len(values) > 12:
        raise Decline("oneDNN takes at most 12 axes")
    return native.load().ffi.new("dnnl_dims_t", list(values))


def data_type(dtype: str) -> int:
    """A `dnnl_data_type_t`."""
    if dtype not in _DTYPES:
        raise Decline(f"no {dtype} version")
    return constant(_DTYPES[dtype])


def describe(tensor: Tensor, *, any_layout: bool = False) -> Any:
    """A memory descriptor of `tensor`; or of its shape, in whatever layout a primitive likes."""
    shape = tensor.shape or (1,)
    head = len(shape), dims(shape), data_type(tensor.dtype)
    if any_layout:
        tag = constant("format_tag_any")
        return create("memory_desc", "dnnl_memory_desc_create_with_tag", *head, tag)
    strides = tensor.strides or (1,)
    if any(stride <= 0 for stride, size in zip(strides, shape, strict=True) if size > 1):
        raise Decline("oneDNN cannot read a reversed or broadcast view")
    strides = tuple(stride if stride > 0 else tensor.size for stride in strides)
    return create("memory_desc", "dnnl_memory_desc_create_with_strides", *head, dims(strides))


def argument_layout(descriptor: Any, role: int) -> Any:
    """The layout in which a primitive wants an argument, or None if it takes no such argument."""
    lib = native.load().lib
    layout = lib.dnnl_primitive_desc_query_md(descriptor, lib.dnnl_query_exec_arg_md, role)
    if not layout or not size_of(layout):
        return None
    return create("memory_desc", "dnnl_memory_desc_clone", layout)


def size_of(layout: Any) -> int:
    """The bytes that a memory descriptor covers."""
    return int(native.load().lib.dnnl_memory_desc_get_size(layout))


def shape_of(layout: Any) -> tuple[int, ...]:
    """The logical shape of a memory descriptor."""
    ffi, lib = native.load().ffi, native.load().lib
    rank, sizes = ffi.new("int *"), ffi.new("int64_t **")
    invoke("dnnl_memory_desc_query", layout, lib.dnnl_query_ndims_s32, rank)
    invoke("dnnl_memory_desc_query", layout, lib.dnnl_query_dims, sizes)
    return tuple(sizes[0][0 : rank[0]])


def same_layout(first: Any, second: Any) -> bool:
    """Whether two memory descriptors are equal."""
    return bool(native.load().lib.dnnl_memory_desc_equal(first, second))


def content_of(layout: Any) -> str:
    """A memory descriptor's blocking, as a value to compare."""
    ffi = native.load().ffi
    size = ffi.new("size_t *")
    invoke("dnnl_memory_desc_get_blob", ffi.NULL, size, layout)
    blob = ffi.new("uint8_t[]", size[0])
    invoke("dnnl_memory_desc_get_blob", blob, size, layout)
    return str(bytes(blob).hex())


def implementation(descriptor: Any) -> str:
    """The name of the code that oneDNN chose, such as `brg_conv_fwd:avx2`."""
    ffi, lib = native.load().ffi, native.load().lib
    name = ffi.new("char **")
    invoke("dnnl_primitive_desc_query", descriptor, lib.dnnl_query_impl_info_str, 0, name)
    return str(ffi.string(name[0]).decode())


def version() -> str:
    """The version of the loaded library."""
    found = native.load().lib.dnnl_version()
    return f"{found.major}.{found.minor}.{found.patch}"
