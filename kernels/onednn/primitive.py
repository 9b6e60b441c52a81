"""Adds any oneDNN primitive to a plan, by the names that oneDNN's C API gives its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..runtime import native
from ..runtime.plan import Argument, Plan, Step
from ..runtime.tensor import Decline, Tensor
from . import api, faults

#: Parameters whose role has another name.
_ROLES = {"src0": "src_0", "src1": "src_1", "src2": "src_2", "attention": "augru_attention"}
#: The instruction sets that multiply 16-bit floats faster than float32.
_NATIVE = {"bfloat16": "avx512_core_bf16", "float16": "avx512_core_amx_fp16"}
#: oneDNN adds terms one by one in float32. Many more than this, and rounding passes 1e-5.
LONGEST_SUM = 2**14


@dataclass
class Attributes:
    """A primitive's `dnnl_primitive_attr_t`, and the tensors that it adds, by role."""

    handle: Any = field(
        default_factory=lambda: api.create("primitive_attr", "dnnl_primitive_attr_create")
    )
    tensors: dict[int, Tensor] = field(default_factory=dict)
    #: What was set on the handle, as values to compare.
    settings: list[object] = field(default_factory=list)

    def __post_init__(self) -> None:
        # oneDNN's own scratchpad is shared between threads.
        user = api.constant("scratchpad_mode_user")
        api.invoke("dnnl_primitive_attr_set_scratchpad_mode", self.handle, user)

    def quantize(self, kind: str, argument: str, values: Tensor | None, mask: int = 0) -> None:
        """Sets an argument's `scales` or `zero_points`. `mask` has a bit for each axis."""
        if values:
            roles, mask = api.tables()["roles"], mask * (values.size > 1)
            api.invoke(f"dnnl_primitive_attr_set_{kind}_mask", self.handle, roles[argument], mask)
            self.tensors[roles[f"attr_{kind}"] | roles[argument]] = values.reshape((-1,))
            self.settings.append((kind, argument, mask))


def add(plan: Plan, name: str, attributes: Attributes | None = None, /, **values: Any) -> None:
    """Appends the primitive that `dnnl_<name>_primitive_desc_create` describes.

    A tensor is named as its descriptor is, without `_desc`, or as its `DNNL_ARG_` role is.
    Enumerators are strings without `dnnl_`, and flags are sequences of them. Weights are
    converted to the layout that the primitive wants. Numbers default to 0, and `prop_kind` to
    inference or backward.
    """
    attributes = attributes or Attributes()
    is_flat_group = name.startswith("group_normalization") and values["src"].ndim < 3
    plan.require(not is_flat_group, "oneDNN's group norm overruns a tensor without spatial axes")
    parameters = [each.removesuffix("_desc") for each in _signature(name)["parameters"]]
    roles = api.tables()["roles"]
    if unknown := [key for key in values if key not in parameters and key not in roles]:
        known = [p for p in parameters if p not in ("engine", "attr", "hint_fwd_pd")]
        raise TypeError(f"oneDNN's {name} has no {unknown[0]!r}; it takes {', '.join(known)}")

    _require_native(plan, {k: v.dtype for k, v in values.items() if isinstance(v, Tensor)})
    hint = None
    if "hint_fwd_pd" in parameters:
        forward = {key.removeprefix("diff_"): value for key, value in values.items() if value}
        if "data" in values:
            forward["src"] = values["data"]
        forward["prop_kind"] = "forward_training"
        forward_name = name.partition("_backward")[0] + "_forward"
        hint = _describe(plan, forward_name, Attributes(), forward)
    descriptor = _describe(plan, name, attributes, values | {"hint_fwd_pd": hint})
    _pass_over_faults(descriptor, name, attributes, values)

    bound = [(role, tensor, False) for role, tensor in attributes.tensors.items()]
    for key, value in values.items():
        if key == "data":  # an activation's gradient reads its source or its result
            key = "dst" if "use_dst" in values["alg_kind"] else "src"
        if isinstance(value, Tensor) and (role := roles.get(_ROLES.get(key, key))):
            bound.append((role, value, _is_written(key, hint is not None, values)))
        elif key == "src_descs":
            bound += [(roles["multiple_src"] + i, each, False) for i, each in enumerate(value)]
    settings = [(k, v) for k, v in values.items() if k != "src_descs" and not isinstance(v, Tensor)]
    workspace = []
    if hint is not None and (layout := api.argument_layout(descriptor, roles["workspace"])):
        # The forward pass's private notes are not kept, so it runs again.
        notes = plan.scratch([api.size_of(layout)], "uint8")
        again = [(roles["src"], values["src"], False)]
        again.append((roles["dst"], plan.scratch_like(values["diff_dst"]), True))
        written = [Argument(notes, True, layout, roles["workspace"])]
        _append(plan, hint, again, written, repr(settings))
        workspace = [Argument(notes, False, layout, roles["workspace"])]
    _append(plan, descriptor, bound, workspace, repr((settings, attributes.settings)))


def copy(plan: Plan, src: Tensor, dst: Tensor) -> None:
    """Appends a copy between tensors of one shape, converting strides and dtype."""
    source, target = api.describe(src), api.describe(dst)
    _reorder(plan, Argument(src, False, source), Argument(dst, True, target))


def dense(plan: Plan, tensor: Tensor) -> Tensor:
    """`tensor`, or a row-major copy of it."""
    if tensor.is_dense:
        return tensor
    copy(plan, tensor, made := plan.scratch(tensor.shape, tensor.dtype))
    return made


def require_short_sums(plan: Plan, terms: int, result: Tensor) -> None:
    """Declines sums that would round a float32 result by more than the precision contract."""
    is_short = terms <= LONGEST_SUM or result.dtype != "float32"
    plan.require(is_short, f"oneDNN would round a sum of {terms} terms too much")


def _require_native(plan: Plan, dtypes: Mapping[str, str]) -> None:
    """Leaves 16-bit floats to the float32 kernels, unless the CPU computes in them throughout.

    oneDNN accepts some products of a float32 and a bfloat16 tensor, and gets them wrong.
    """
    factors = {dtypes[key] for key in ("src", "weights", "diff_dst") if key in dtypes}
    for dtype in sorted(_NATIVE.keys() & dtypes.values()):
        plan.require(native.has_isa(_NATIVE[dtype]), f"this CPU has no {dtype} arithmetic")
        plan.require("float32" not in factors, f"float32 is mixed with {dtype}")


def _pass_over_faults(
    descriptor: Any, name: str, attributes: Attributes, values: Mapping[str, Any]
) -> None:
    """Moves a descriptor on to oneDNN's first sound implementation. Declines a slow one."""
    refusal = f"oneDNN has only slow reference code for this {name}"
    while True:
        code = api.implementation(descriptor)
        if any(part.startswith("ref") for part in code.replace("+", ":").split(":")):
            raise Decline(refusal)
        if not (fault := faults.find(name, code, values, attributes.settings)):
            return
        refusal = f"oneDNN's {code} {fault}"
        if native.load().lib.dnnl_primitive_desc_next_impl(descriptor):
            raise Decline(refusal)


def _signature(name: str) -> Any:
    return api.tables()["primitives"][name]


def _is_written(key: str, backward: bool, values: Mapping[str, Any]) -> bool:
    if backward:
        return key.startswith("diff_") and not key.startswith("diff_dst")
    if key in ("mean", "variance"):
        return "use_global_stats" not in values.get("flags", ())
    return key.startswith("dst")


def _describe(plan: Plan, name: str, attributes: Attributes, values: Mapping[str, Any]) -> Any:
    """Makes a primitive descriptor, converting each value by its parameter's C type."""
    ffi, lib = native.load().ffi, native.load().lib
    signature = _signature(name)
    kinds = ffi.typeof(getattr(lib, signature["function"])).args[1:]
    direction = "backward" if "backward" in name else "forward_inference"
    given = {"prop_kind": direction, "n": len(values.get("src_descs", ())), **values}
    alive: list[Any] = []

    def convert(parameter: str, kind: Any) -> Any:
        value = given.get(parameter.removesuffix("_desc"))
        if parameter.endswith("engine"):
            return native.engine()
        if parameter == "attr":
            return attributes.handle
        if value is None:
            return ffi.NULL if kind.kind == "pointer" else 0
        if isinstance(value, Tensor):
            return api.describe(value, any_layout="weights" in parameter)
        if parameter == "src_descs":
            alive.extend(api.describe(each) for each in value)
            return alive
        if isinstance(value, str):
            return api.constant(value)
        if parameter == "flags":
            return sum(api.constant(flag) for flag in set(value))
        if isinstance(value, Sequence):
            return api.dims(value) if kind.item.cname != "float" else list(value)
        return value

    arguments = [convert(*each) for each in zip(signature["parameters"], kinds, strict=True)]
    api.invoke("dnnl_threadpool_interop_set_max_concurrency", plan.threads)
    return api.create("primitive_desc", signature["function"], *arguments)


def _append(
    plan: Plan,
    descriptor: Any,
    bound: Sequence[tuple[int, Tensor, bool]],
    extra: Sequence[Argument],
    settings: str,
) -> None:
    """Appends a primitive, with conversions round it for tensors that it wants otherwise."""
    arguments, results = list(extra), []
    for role, tensor, written in bound:
        have = api.describe(tensor)
        want = api.argument_layout(descriptor, role) or have
        if api.shape_of(want) != api.shape_of(have):
            raise Decline(f"oneDNN wants shape {api.shape_of(want)} where it has {tensor.shape}")
        argument = Argument(tensor, written, have, role)
        if not api.same_layout(want, have):
            converted = plan.scratch([api.size_of(want)], "uint8")
            if written:
                results.append((Argument(converted, False, want), argument))
            else:
                _reorder(plan, argument, Argument(converted, True, want))
            argument = Argument(converted, written, want, role)
        arguments.append(argument)
    _step(plan, descriptor, arguments, settings)
    for converted_result, result in results:
        _reorder(plan, converted_result, result)


def _reorder(plan: Plan, src: Argument, dst: Argument) -> None:
    engine, roles, attributes = native.engine(), api.tables()["roles"], Attributes()
    api.invoke("dnnl_threadpool_interop_set_max_concurrency", plan.threads)
    descriptor = api.create(
        "primitive_desc",
        "dnnl_reorder_primitive_desc_create",
        *(src.layout, engine, dst.layout, engine, attributes.handle),
    )
    gapped = [each.tensor for each in (src, dst) if not each.tensor.in_memory_order().is_dense]
    if gapped and "matmul_copy" in api.implementation(descriptor):
        # This transposing code takes its tensors to be dense, so the gaps get a copy of their own.
        staged = plan.scratch_like(gapped[0])
        layout = api.describe(staged)
        plan.require(
            not any(api.same_layout(layout, each.layout) for each in (src, dst)),
            "oneDNN's copy ignores the gaps in a strided tensor",
        )
        _reorder(plan, src, Argument(staged, True, layout))
        return _reorder(plan, Argument(staged, False, layout), dst)
    arguments = [
        Argument(src.tensor, False, src.layout, roles["from"]),
        Argument(dst.tensor, True, dst.layout, roles["to"]),
    ]
    _step(plan, descriptor, arguments, "reorder")


def _step(plan: Plan, descriptor: Any, arguments: list[Argument], settings: str) -> None:
    layouts = tuple(api.content_of(argument.layout) for argument in arguments)
    role = api.tables()["roles"]["scratchpad"]
    if layout := api.argument_layout(descriptor, role):
        arguments.append(Argument(plan.scratch([api.size_of(layout)], "uint8"), True, layout, role))

    def create() -> dict[str, Any]:
        return {"primitive": api.create("primitive", "dnnl_primitive_create", descriptor)}

    name = f"onednn:{api.implementation(descriptor)}"
    plan.steps.append(Step(name, tuple(arguments), create, (settings, layouts)))
