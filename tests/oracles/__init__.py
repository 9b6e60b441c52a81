"""Float64 NumPy definitions of the ops, channels first, that share no code with the references.

Each module lists its oracles in `ORACLES`. An oracle takes the op's tensors and the attributes
that a sample sets, and returns what the op returns.
"""

import importlib
import pkgutil

ORACLES = {
    name: oracle
    for module in pkgutil.iter_modules(__path__)
    for name, oracle in importlib.import_module(f"{__name__}.{module.name}").ORACLES.items()
}
