"""Whether instances of an FMU would disturb each other through its binary's global variables."""

import functools
import json
import re
from pathlib import Path

from fmuloop._support.files import cached, digest, file_digest
from fmuloop.fmi.model import FmuModel

_FILLED_BY_THE_LOADER = (".got", ".dynamic", ".data.rel.ro", ".init_array", ".fini_array")
_OF_THE_C_RUNTIME = re.compile(r"completed\.\d+|__dso_handle")


@functools.lru_cache(maxsize=256)
def may_share_binary(model: FmuModel, binary: Path) -> bool:
    """For instances that start and end together. FMUs often claim this wrongly, so it needs evidence."""
    if sources_show := model.quirks.sources_show_no_global_state:
        return sources_show(model.directory / "sources")
    # Remembered on disk, since importing the ELF reader and reading the symbols would slow each start.
    key = digest(file_digest(binary), Path(__file__).read_bytes())
    verdict = cached("shareable", key, lambda draft: draft.write_text(json.dumps(_has_no_variables(binary))))
    return bool(json.loads(verdict.read_bytes()))


def _has_no_variables(binary: Path) -> bool:
    """By its ELF symbol table. A stripped binary, or one in another format, may have variables."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile
    from elftools.elf.sections import SymbolTableSection

    try:
        with binary.open("rb") as stream:
            sections = list(ELFFile(stream).iter_sections())
            writable = {
                number
                for number, section in enumerate(sections)
                if section["sh_flags"] & SH_FLAGS.SHF_WRITE
                and not section.name.startswith(_FILLED_BY_THE_LOADER)
            }
            variables = [
                symbol.name
                for table in sections
                if isinstance(table, SymbolTableSection) and table["sh_type"] == "SHT_SYMTAB"
                for symbol in table.iter_symbols()
                if symbol["st_shndx"] in writable and symbol["st_size"]
            ]
    except ELFError:
        return False
    return bool(variables) and all(_OF_THE_C_RUNTIME.fullmatch(name) for name in variables)
