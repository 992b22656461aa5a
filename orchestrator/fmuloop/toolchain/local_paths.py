"""The patch that takes the folders of the building machine out of an FMU."""

import os
import re
from pathlib import Path

from fmuloop.toolchain.patching import CHECKED_VERSIONS, AtLeast, OncePer, Patch, Replace

HOME_IN_CMAKE = "$ENV{OPENMODELICAHOME}"
_SOURCE_FILE = (r'"/[^"\n]*/([^"/\n]*\.mo)"', r'"\1"', OncePer(r'"/[^"\n]*\.mo"'))


def path_patch(home: Path, *, loads_resources: bool) -> Patch:
    """`home` is OpenModelica's folder. A model that loads resources finds them by its packages' folders."""
    installation = re.escape(os.fsencode(home).decode("latin-1")) + r"(/bin/\.\.|(?=/lib/.*omc|/include/omc))"
    edits = [
        Replace("sources/*.*", *_SOURCE_FILE),
        Replace("resources/*_info.json", *_SOURCE_FILE),
        Replace("sources/{id}.c", r'(modelDir = )"[^\n]*"', r'\1""', 1),
        Replace("sources/*.*", r'(\$\(FMISUNDIALSFILES\)) -L"[^"\n]*"', r"\1", OncePer(r"FILES\) -L\"")),
        Replace("sources/CMakeLists.txt", installation, HOME_IN_CMAKE, AtLeast(1)),
        Replace("sources/*.*", installation, "${OPENMODELICAHOME}", AtLeast(1)),
    ]
    if not loads_resources:
        per_package = OncePer(r"#define _OMC_LIT_RESOURCE_\d+_name_data")
        edits += [
            Replace("sources/{id}.c", r'(_OMC_LIT_RESOURCE_\d+_dir_data )"[^\n]*"', r'\1"."', per_package),
            Replace(
                "sources/{id}.c", r"(MMC_DEFSTRINGLIT\(_OMC_LIT_RESOURCE_\d+_dir,)\d+", r"\g<1>1", per_package
            ),
        ]
    cost = "The FMU's sources and messages name folders of this machine."
    return Patch("no local paths", CHECKED_VERSIONS, cost, edits, needs_compiling=False)
