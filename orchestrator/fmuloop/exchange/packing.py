"""Writing archives and the values in their XML."""

import zipfile
from pathlib import Path
from typing import Any

from fmuloop.files import replacing


def pack(folder: Path, target: Path) -> None:
    with replacing(target) as draft, zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            archive.write(file, file.relative_to(folder), zipfile.ZIP_DEFLATED)


def xml_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return str(value).lower() if isinstance(value, bool) else str(value)
