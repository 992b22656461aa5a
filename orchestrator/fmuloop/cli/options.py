"""The arguments that several commands share."""

import functools
import inspect
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option
from typer.core import TyperCommand

from fmuloop._support.errors import InputError
from fmuloop.results.formats import FigureFormat, RowFormat
from fmuloop.studies.runner.settings import Settings

Command = Callable[..., None]

ExperimentName = Annotated[
    str,
    Argument(metavar="EXPERIMENT", help="An experiment file, an .fmu, an .ssp, or a shipped study's name."),
]
Fidelity = Annotated[str | None, Option(metavar="LEVEL", help="The plants' fidelity level.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="PATH=VALUE", help="Change a value of the experiment; repeatable."),
]
Figures = Annotated[FigureFormat | None, Option(help="Also save the report's figures as files.")]
Seed = Annotated[
    int | None, Option(metavar="N", help="The same seed draws the same values.", show_default="0")
]
_Names = Annotated[list[str] | None, Option(metavar="NAME", help="Run only this; repeatable.")]

# These choose what is studied. For the others, such as --out, the last value counts, as is usual.
_CHOICES_OF_SUBJECT = {
    *("fidelity", "scenario", "variant", "controller", "plant"),
    *("response", "frequencies", "amplitude", "start"),
}

# The option for each field of `Settings`, in the order of `--help`.
_SETTINGS: dict[str, Any] = {
    "fidelity": Fidelity,
    "variant": _Names,
    "scenario": _Names,
    "set": Assignments,
    "workers": Annotated[
        int | None, Option(metavar="N", help="Local processes.", show_default="one per core")
    ],
    "scheduler": Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    ],
    "engine": Annotated[
        Literal["auto", "compiled", "python"],
        Option(help="python interprets every block; compiled refuses to interpret any."),
    ],
    "out": Annotated[
        Path | None, Option(metavar="DIR", help="The result folder.", show_default="results/NAME")
    ],
    "format": Annotated[RowFormat, Option(help="The format of the rows.")],
    "report": Annotated[bool, Option(help="Write report.html.")],
    "figures": Figures,
    "verify": Annotated[bool, Option("--verify", help="Rerun at a tighter tolerance, and say what moved.")],
    "time_limit": Annotated[float, Option(metavar="SECONDS", help="How long one case may take.")],
    "hang_timeout": Annotated[
        float,
        Option(
            "--timeout", metavar="SECONDS", min=0.1, help="How long one call into an FMU or a block may take."
        ),
    ],
}


class StrictCommand(TyperCommand):
    """It refuses a second choice where only one can be studied. Typer would silently drop the first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if option.name in _CHOICES_OF_SUBJECT and not option.multiple and given.count(option) > 1:
                raise InputError(f"{option.opts[0]}: it takes one value. Run the command once for each.")
        return super().parse_args(ctx, args)


def study_command(keywords: type) -> Callable[[Command], Command]:
    """Give a command the options that the TypedDict `keywords` lists, except those that it declares itself.

    The command is called with the loaded experiment, its own options, and the others as `**options`, ready
    for the study's Python function.
    """

    def decorate(command: Command) -> Command:
        _, *own, _ = inspect.signature(command).parameters.values()
        names = keywords.__annotations__.keys() - {each.name for each in own}
        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.POSITIONAL_OR_KEYWORD)
        shared = [
            keyword(name, default=getattr(Settings, name, None), annotation=option)
            for name, option in _SETTINGS.items()
            if name in names
        ]

        def run(experiment: str, **options: Any) -> None:
            from fmuloop.description.overrides import parse_assignments
            from fmuloop.studies.experiment import Experiment

            loaded = Experiment.load(experiment)
            folder = loaded.name if command.__name__ == "run" else f"{loaded.name}_{command.__name__}"
            options["out"] = options["out"] or Path("results", folder)
            options["set"] = parse_assignments(options["set"] or [])
            command(loaded, **options, command=shlex.join(["fmuloop", *sys.argv[1:]]))

        parameters = [keyword("experiment", annotation=ExperimentName), *own, *shared]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__, run.__doc__ = (
            {each.name: each.annotation for each in parameters},
            command.__doc__,
        )
        return run

    return decorate
