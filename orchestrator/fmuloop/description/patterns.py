"""Names of signals with a * in them, as `record` and the report's plots take them."""

import functools
import re


@functools.lru_cache(maxsize=1024)
def _expression(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))) + r"(\[[\d, ]+\])?(\.re|\.im)?")


def matches(pattern: str, name: str) -> bool:
    """Only * is special, since names hold brackets. An array or a complex number stands for its parts."""
    return bool(_expression(pattern).fullmatch(name))
