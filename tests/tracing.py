"""Finds the calls that a function binds."""

import jax
from jax.extend import core

from jax_bridge.primitive import op_p


def bound(fn, *args):
    """The one call that a function binds, and the types of its operands."""

    def equations(jaxpr):
        for each in jaxpr.eqns:
            yield each
            for inner in core.jaxprs_in_params(each.params):
                yield from equations(inner)

    (found,) = (e for e in equations(jax.make_jaxpr(fn)(*args).jaxpr) if e.primitive is op_p)
    return found.params["call"], [each.aval for each in found.invars]
