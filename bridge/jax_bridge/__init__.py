from pathlib import Path

__path__.append(str(Path(__file__).parents[2]))
from .kernels.runtime import xla

xla.register()
