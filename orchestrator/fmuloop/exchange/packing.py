"""Writing archives and the values in their XML."""

import zipfile
from pathlib import Path
from typing import Any

from fmuloop.files import replacing


def pack(folder: Path, target: Path) -> None:
    """With no times in it, so that the same contents give the same archive."""
    with replacing(target) as draft, zipfile.ZipFile(draft, "w") as archive:
        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            entry = zipfile.ZipInfo(file.relative_to(folder).as_posix())
            entry.external_attr = file.stat().st_mode << 16
            archive.writestr(entry, file.read_bytes(), zipfile.ZIP_DEFLATED)


def xml_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return str(value).lower() if isinstance(value, bool) else str(value)
