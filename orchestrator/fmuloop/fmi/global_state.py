"""Whether instances of an FMU would disturb each other through its binary's global variables."""

import functools
import re
import struct
from pathlib import Path

from fmuloop.fmi.model import FmuModel

_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SYMBOL_TABLE, _WRITABLE = 2, 1
_FILLED_BY_THE_LOADER = (b".got", b".dynamic", b".data.rel.ro", b".init_array", b".fini_array")
_OF_THE_C_RUNTIME = re.compile(rb"completed\.\d+|__dso_handle")


@functools.lru_cache(maxsize=256)
def may_share_binary(model: FmuModel, binary: Path) -> bool:
    """For instances that start and end together. FMUs often claim this wrongly, so it needs evidence."""
    if not model.quirks.keeps_values_in_instance:
        return _has_no_variables(binary.read_bytes())
    includes = list(model.directory.glob("sources/*_includes.h"))
    headers = [file.read_bytes() for file in model.directory.glob("sources/*_functions.h")]
    calls_out = any(re.search(rb'extern (?!"C")', text) for text in headers)
    return bool(includes) and not calls_out and not any(file.stat().st_size for file in includes)


def _has_no_variables(elf: bytes) -> bool:
    """By its symbol table. A stripped binary has none, and so may have variables."""
    if not elf.startswith(_ELF_64_LITTLE_ENDIAN):
        return False
    try:
        start, size, count, names = struct.unpack_from("<Q10xHHH", elf, 0x28)
        sections = [struct.unpack_from("<IIQ8xQQI", elf, start + size * number) for number in range(count)]

        def text(table: int, offset: int) -> bytes:
            first = sections[table][3] + offset
            return elf[first : elf.index(b"\0", first)]

        writable = {
            number
            for number, (name, _, flags, *_) in enumerate(sections)
            if flags & _WRITABLE and not text(names, name).startswith(_FILLED_BY_THE_LOADER)
        }
        variables = [
            text(strings, name)
            for _, kind, _, offset, length, strings in sections
            if kind == _SYMBOL_TABLE
            for name, section, size in struct.iter_unpack("<I2xH8xQ", elf[offset : offset + length])
            if section in writable and size
        ]
    except (struct.error, IndexError, ValueError):
        return False
    return bool(variables) and all(_OF_THE_C_RUNTIME.fullmatch(name) for name in variables)
