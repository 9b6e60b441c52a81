"""The spellings of `data_format`."""

import re

_SPATIAL = {"W": 3, "L": 3, "HW": None, "DHW": 5}  # as in Paddle, HW stands for any rank
#: Whether each spelling puts channels last, and the rank that it is for.
PLAIN = {
    spelling: (last, rank)
    for axes, rank in _SPATIAL.items()
    for spelling, last in ((f"NC{axes}", False), (f"N{axes}C", True))
} | {"NC": (False, 2)}
BLOCKED = re.compile(r"nC(w|hw|dhw)([1-9]\d*)c")


def is_known(layout: object) -> bool:
    """Whether this spells a plain or a blocked layout."""
    return str(layout).upper() in PLAIN or bool(BLOCKED.fullmatch(str(layout)))
