"""Gets a threadpool build of oneDNN and places it beside the executor."""

import asyncio
import json
import os
import shutil
from pathlib import Path

from . import LIBRARY, WORK
from .tools import building, fingerprint, is_current, run

PACKAGE = "onednn ==3.13.4 threadpool_*"
#: Paddle, for one, loads another oneDNN under the usual name.
SHARED_LIBRARY = LIBRARY / "libdnnl-jax-bridge.so.3"
#: conda-forge's oneDNN needs a newer libstdc++ than many systems have. Under its own name,
#: that copy loads beside the system's.
PRIVATE_CXX = "libstdc++-jax-bridge.so.6"


def provide() -> Path:
    """Returns oneDNN's installation prefix: `JAX_BRIDGE_ONEDNN`, or a fetched one."""
    named = os.environ.get("JAX_BRIDGE_ONEDNN")
    prefix = Path(named).resolve() if named else WORK / "onednn"
    digest = fingerprint([Path(__file__)], str(prefix))
    if is_current(SHARED_LIBRARY, digest) and prefix.exists():
        return prefix
    if not named:
        asyncio.run(_fetch(prefix))
    config = (prefix / "include/oneapi/dnnl/dnnl_config.h").read_text()
    if "DNNL_CPU_THREADING_RUNTIME DNNL_RUNTIME_THREADPOOL" not in config:
        raise RuntimeError(f"the oneDNN in {prefix} was not built with DNNL_CPU_RUNTIME=THREADPOOL")
    with building(SHARED_LIBRARY, digest) as draft:
        shutil.copy(next(prefix.glob("lib*/libdnnl.so.3")), draft)
        run("patchelf", "--set-soname", SHARED_LIBRARY.name, draft)
        if (cxx := prefix / "lib/libstdc++.so.6").exists():
            run("strip", "-o", LIBRARY / PRIVATE_CXX, cxx)
            run("patchelf", "--set-soname", PRIVATE_CXX, LIBRARY / PRIVATE_CXX)
            run("patchelf", "--replace-needed", cxx.name, PRIVATE_CXX, draft)
        _copy_licences(prefix)
    return prefix


async def _fetch(prefix: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [PACKAGE], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


def _copy_licences(prefix: Path) -> None:
    folders = {"onednn": prefix / "share/doc/dnnl"}
    for record in prefix.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if package["name"] in ("onednn", "libstdcxx"):
            folders[package["name"]] = Path(package["extracted_package_dir"], "info/licenses")
    folders["gcc"] = prefix / "share/licenses"
    for name, folder in folders.items():
        if folder.is_dir():
            shutil.copytree(folder, LIBRARY / "licenses" / name, dirs_exist_ok=True)
    if folders["gcc"].is_dir():  # it has the exception, but not the licence that that amends
        shutil.copy(Path(__file__).with_name("GPL-3.0.txt"), LIBRARY / "licenses/gcc")
