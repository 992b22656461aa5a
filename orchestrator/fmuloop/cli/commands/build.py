"""`fmuloop build`: FMUs to hand on."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from fmuloop.errors import InputError
from fmuloop.files import replacing


def build(
    file: Annotated[
        Path | None,
        typer.Argument(help="A .mo file or a package's folder; without it, the library's plants."),
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", help="The class to build; by default, the file's name.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The FMU to write; for the library's plants, a folder (fmus).")
    ] = None,
    library: Annotated[
        list[str] | None, typer.Option(help='A library that the model needs: a path, or "NAME [VERSION]".')
    ] = None,
) -> None:
    """Build an FMU from Modelica, for fmuloop or any other tool."""
    from fmuloop.toolchain.build import build_fmu
    from fmuloop.toolchain.library import FAMILIES, library_fmu

    if file is None:
        if class_name or library or (out and out.suffix == ".fmu"):
            raise InputError(
                "Name the Modelica file to build: fmuloop build FILE.mo --class NAME --out X.fmu"
            )
        for model, family in FAMILIES.items():
            for level in family.levels:
                _hand_on(library_fmu(model, level), (out or Path("fmus")) / f"{model}_{level}.fmu")
        return
    if out and (out.suffix != ".fmu" or out.is_dir()):
        raise InputError(f"--out {out}: give a file name that ends in .fmu.")
    libraries = [Path(name) if Path(name).exists() else name for name in library or []]
    fmu = build_fmu(file, class_name or file.stem, libraries=libraries)
    _hand_on(fmu, out or Path(fmu.name))


def _hand_on(fmu: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(fmu, draft)
    print(target)
