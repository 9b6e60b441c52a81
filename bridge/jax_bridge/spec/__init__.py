"""Reads YAML op specs into frozen records. Needs neither JAX nor the native library."""

from .library import BUILTIN, read
from .records import Argument, Code, Kernel, Location, Spec, SpecError

__all__ = ["BUILTIN", "Argument", "Code", "Kernel", "Location", "Spec", "SpecError", "read"]
