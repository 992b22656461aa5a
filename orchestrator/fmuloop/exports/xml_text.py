"""Values as the XML of FMI and SSP spells them."""

import re
from typing import Any

_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def xml_text(value: Any) -> str:
    if isinstance(value, str):
        return _NOT_IN_XML.sub(" ", value)
    if isinstance(value, bytes):
        return value.hex()
    return str(value).lower().replace("inf", "INF").replace("nan", "NaN")
