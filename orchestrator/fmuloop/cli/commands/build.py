"""`fmuloop build`: FMUs to hand on."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fmuloop._support.errors import InputError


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
    from fmuloop.toolchain.library import FAMILIES

    if file is None:
        if class_name or library or (out and out.suffix == ".fmu"):
            raise InputError(
                "Name the Modelica file to build: fmuloop build FILE.mo --class NAME --out X.fmu"
            )
        for model, family in FAMILIES.items():
            for level in family.levels:
                _hand_on({"model": model, "fidelity": level}, (out or Path("fmus")) / f"{model}_{level}.fmu")
        return
    if out and (out.suffix != ".fmu" or out.is_dir()):
        raise InputError(f"--out {out}: give a file name that ends in .fmu.")
    name = class_name or file.stem
    target = out or Path(f"{name.replace('.', '_')}.fmu")
    _hand_on({"modelica": file, "class_name": name, "libraries": library or []}, target)


def _hand_on(table: dict[str, Any], target: Path) -> None:
    """As `export` would, since the cached FMU's own solver is not set up for inputs that jump."""
    from fmuloop.description.components import PlantTable
    from fmuloop.exports.plant import export_plant
    from fmuloop.simulation.components.fmu import FmuComponent
    from fmuloop.simulation.components.plants import choose_plant

    try:
        choice = choose_plant("plant", PlantTable.model_validate(table), Path.cwd())
    except InputError as error:
        raise InputError(str(error).removeprefix("plants.plant: ")) from None
    export_plant(FmuComponent("plant", "plant", choice), target, {}, {})
    print(target)
