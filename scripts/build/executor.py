"""Compiles the executor, and writes the cffi declarations that Python calls it and oneDNN by."""

import importlib.metadata
import json
import re
from pathlib import Path

import cffi
import halide as hl

from kernels.targets import host_targets

from . import LIBRARY, ROOT, WORK
from .onednn import SHARED_LIBRARY
from .tools import building, compiler, fingerprint, is_current

EXECUTOR = LIBRARY / "libjax_bridge.so"
_SOURCE = ROOT / "kernels" / "executor"

_HALIDE_BUFFER = """
typedef struct { int32_t min, extent, stride; uint32_t flags; } halide_dimension_t;
typedef struct { uint8_t code, bits; uint16_t lanes; } halide_type_t;
typedef struct {
  uint64_t device; void *device_interface; uint8_t *host; uint64_t flags;
  halide_type_t type; int32_t dimensions; halide_dimension_t *dim; void *padding;
} halide_buffer_t;
"""


def build(onednn: Path) -> None:
    """Builds against the oneDNN installed at the given prefix."""
    jaxlib = importlib.metadata.distribution("jaxlib")
    digest = fingerprint([*_SOURCE.iterdir(), Path(__file__)], str(onednn), jaxlib.version)
    if is_current(EXECUTOR, digest):
        return
    with building(EXECUTOR, digest) as draft:
        runtime = WORK / "halide_runtime.o"
        hl.compile_standalone_runtime(str(runtime), hl.Target(host_targets()[-1].halide))
        includes = onednn, Path(hl.install_dir()), Path(str(jaxlib.locate_file("jaxlib")))
        compiler(
            *("-std=c++17", "-O2", "-Wall", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"),
            *(f"-isystem{prefix / 'include'}" for prefix in includes),
            *(_SOURCE / "executor.cc", runtime, SHARED_LIBRARY, "-ldl", "-o", draft),
            f"-Wl,-rpath,$ORIGIN,-soname,{EXECUTOR.name}",
        )
        _write_declarations(onednn)
        for licence in importlib.metadata.files("halide") or ():
            if licence.name.startswith("LICENSE"):
                (LIBRARY / "licenses" / "halide").mkdir(parents=True, exist_ok=True)
                (LIBRARY / "licenses" / "halide" / licence.name).write_text(licence.read_text())


def _write_declarations(onednn: Path) -> None:
    """Parsing C takes a second, so it is done here and not on import."""
    headers = WORK / "onednn_api.h"
    headers.write_text(
        "".join(f'#include "oneapi/dnnl/dnnl{part}.h"\n' for part in ("", "_threadpool", "_debug"))
    )
    flags = "-E", "-xc", f"-I{onednn / 'include'}", "-D__attribute__(x)=", headers
    sections = re.split(r'^# \d+ "(.*?)".*\n', compiler(*flags), flags=re.MULTILINE)
    files, texts = sections[1::2], sections[2::2]
    api = "".join(text for file, text in zip(files, texts, strict=True) if "/dnnl/" in file)
    api = re.sub(r"static const [^;]*?= *\{.*?\};", "", api, flags=re.DOTALL)

    ffi = cffi.FFI()
    ffi.cdef(api + _HALIDE_BUFFER + (_SOURCE / "executor.h").read_text())
    ffi.set_source("declarations", None)  # type: ignore[arg-type]
    ffi.emit_python_code(str(LIBRARY / "declarations.py"))

    # cffi keeps neither parameter names nor macros, and specs bind primitives by both.
    creators = re.findall(r"dnnl_(\w+)_primitive_desc_create(\w*)\(([^)]*)\)", api)
    macros = dict(re.findall(r"#define DNNL_ARG_(\w+) (\w+)\n", compiler("-dM", *flags)))

    def value(text: str) -> int:
        return int(text) if text.isdigit() else value(macros[text.removeprefix("DNNL_ARG_")])

    tables = {
        "primitives": {
            name + version: {
                "function": f"dnnl_{name}_primitive_desc_create{version}",
                "parameters": re.findall(r"(\w+)\s*(?:,|$)", parameters)[1:],
            }
            for name, version, parameters in creators
        },
        "roles": {name.lower(): value(text) for name, text in macros.items()},
    }
    (LIBRARY / "onednn.json").write_text(json.dumps(tables))
