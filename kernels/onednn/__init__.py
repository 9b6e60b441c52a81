"""oneDNN kernels. `onednn.<primitive>` binds any primitive of its C API straight from a spec."""

from collections.abc import Callable
from typing import Any

from ..runtime.plan import Plan, kernel
from ..runtime.records import PostOps
from . import api


def __getattr__(name: str) -> Callable[..., None]:
    if name.startswith("_") or name not in api.tables()["primitives"]:
        raise AttributeError(name)

    @kernel
    def bound(plan: Plan, *, post_ops: PostOps | None = None, **values: Any) -> None:
        from . import fused

        fused.add(plan, name, post_ops or PostOps(), **values)

    return bound
