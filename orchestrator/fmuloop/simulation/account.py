"""What summary.json says about each component of a run."""

from typing import Any

from fmuloop.results import summary
from fmuloop.simulation.components.base import Component
from fmuloop.simulation.components.controllers import BlockComponent
from fmuloop.simulation.components.fmu import FmuComponent
from fmuloop.simulation.master.tableaus import METHOD_NAMES
from fmuloop.simulation.plan import Plan
from fmuloop.toolchain.library import documentation

MAX_PARAMETERS_LISTED = 200


def describe_components(plan: Plan) -> dict[str, summary.ComponentSummary]:
    return {each.name: _describe(each) for each in plan.of_kind("plant", "controller", "sensor")}


def engine_of(plan: Plan) -> Any:
    engines = {each.program.engine for each in plan.controllers if isinstance(each, BlockComponent)}
    return "mixed" if len(engines) > 1 else next(iter(engines), "compiled")


def _describe(component: Component) -> summary.ComponentSummary:
    shared = {"kind": component.kind, "sample_time": component.sample_time, "delay": component.delay}
    if isinstance(component, FmuComponent):
        return summary.ComponentSummary.model_validate(shared | _describe_fmu(component))
    assert isinstance(component, BlockComponent)
    program = component.program
    own = {
        "model": component.label,
        "interface": program.engine,
        "documentation": program.documentation,
        "parameters": {
            name: summary.Parameter(value=each.value, unit=each.unit, description=each.description)
            for name, each in program.parameters.items()
        },
        "hash": program.hash,
    }
    return summary.ComponentSummary.model_validate(shared | own)


def _describe_fmu(fmu: FmuComponent) -> dict[str, Any]:
    choice, solver, pwm = fmu.choice, fmu.struct.solver, fmu.choice.pwm
    declared = [each for each in fmu.model.variables.values() if each.causality == "parameter"]
    if choice.is_library:
        declared = [each for each in declared if "." not in each.name and each.name not in choice.unused]
    parameters = {}
    for variable in dict.fromkeys([*declared[:MAX_PARAMETERS_LISTED], *fmu.values]):
        given = fmu.values.get(variable)
        value = variable.start if given is None else given if variable.dimensions else given[0]
        parameters[variable.name] = summary.Parameter(
            value=value, unit=variable.unit, description=variable.description
        )
    if pwm:
        update = "double" if pwm.double_update else "single"
        parameters |= {
            "pwm_frequency": summary.Parameter(
                value=pwm.frequency, unit="Hz", description="Carrier frequency"
            ),
            "pwm_update": summary.Parameter(value=update, description="Duty updates a carrier period"),
            "dead_time": summary.Parameter(value=pwm.dead_time, unit="s", description="Both switches off"),
        }
    text = (
        documentation(choice.label, str(choice.fidelity))
        if choice.is_library
        else fmu.model.description.description
    )
    steps = {name: method.steps for name, method in zip(METHOD_NAMES, solver.methods, strict=True)}
    counts = steps | {
        "rejected": solver.rejections,
        "evaluations": solver.evaluations,
        "events": fmu.struct.events,
    }
    return {
        "model": choice.label,
        "interface": fmu.interface,
        "documentation": {choice.label: text} if text else {},
        "parameters": parameters,
        "ignored_parameters": choice.ignored,
        "fidelity": choice.fidelity,
        "pwm_frequency": pwm and pwm.frequency,
        "solver": {name: count for name, count in counts.items() if count},
        "hash": fmu.model.directory.name,
    }
