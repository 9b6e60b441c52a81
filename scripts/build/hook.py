"""Has hatchling build the native half and put it in the wheel."""

import os
import platform
import subprocess
import sys
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface):
    """On x86-64 Linux a failed build is an error. Elsewhere the wheel is plain Python."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        supported = sys.platform == "linux" and platform.machine() == "x86_64"
        if os.environ.get("JAX_BRIDGE_NATIVE", str(int(supported))) == "0":
            return
        if sys.version_info >= (3, 14):
            sys.exit(
                "Halide, which compiles jax-bridge's kernels, has no wheel for this Python. Build "
                "with an older one (`python3.13 -m pip wheel --no-deps .`): that wheel installs "
                "on every Python. Or set JAX_BRIDGE_NATIVE=0 to do without the CPU kernels."
            )
        if status := subprocess.call([sys.executable, "-m", "scripts.build"], cwd=self.root):
            sys.exit(status)
        build_data["artifacts"].append("/kernels/lib/")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{sysconfig.get_platform().replace('-', '_')}"
