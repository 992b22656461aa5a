"""Finding models that omc translates wrongly without a word."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path

from fmuloop._support.errors import InputError, RunError
from fmuloop.toolchain.equations import DERIVATIVE, Equations, spelt_as_in_equations, without_subscripts
from fmuloop.toolchain.patching import UnpackedFmu, Xml
from fmuloop.toolchain.scripting import Session
from fmuloop.toolchain.translate import Model, translate_wrapper

_PROBE, _PLANT = "FmuloopProbe", "plant."


def refuse_shared_delay_buffers(fmu: UnpackedFmu) -> None:
    """omc gives a repeated delay() the number of the next one, and then stores both in one buffer."""
    numbers = Counter(
        fmu.find_all("sources/{id}_07dly*.c", r"storeDelayedExpression\(data, threadData, (\d+),")
    )
    if any(count > 1 for count in numbers.values()):
        raise InputError(
            "the same delay() is written twice, and omc then mixes up the stored values of its delays. "
            "Give that delay a variable of its own, as in `Real late = delay(u, 0.25);`, and use that."
        )


def check_input_derivatives(
    model: Model, description: Xml, folder: Path, session: Session | None
) -> list[str]:
    """Refuse a model that needs the derivative of an input. If only local variables do, return their names.

    omc takes such a derivative as zero and leaves no trace of that. So the model is translated once more,
    with a function of time for each input, to see which of those functions omc differentiates.
    """
    from lxml import etree

    variables = {each.get("name"): each for each in description.iterfind("ModelVariables/ScalarVariable")}
    inputs = {
        name: each.find("Real") is not None and each.get("variability", "continuous") == "continuous"
        for name, each in variables.items()
        if each.get("causality") == "input"
    }
    functions = {name: f"signal{number}" for number, name in enumerate(inputs) if inputs[name]}
    if not functions:
        return []
    folder.mkdir()
    try:
        translate_wrapper(model, _PROBE, _probe(model.class_name, inputs, functions), folder, session)
    except (InputError, RunError) as error:
        logging.getLogger("fmuloop").warning(
            "Could not check whether %s needs the derivative of an input, which omc would take as zero: %s",
            model.class_name,
            error,
        )
        return []
    equations = Equations(folder / f"{_PROBE}_info.json")
    listed = etree.parse(folder / f"{_PROBE}_init.xml", etree.XMLParser(recover=True)).iterfind(
        ".//ScalarVariable"
    )
    stands_for = {each.get("name"): each.get("aliasVariable", each.get("name")) for each in listed}
    state_derivatives = {DERIVATIVE + name for name in equations.states}
    invalid = []
    for name, function in functions.items():
        reached = equations.influenced_by([f"$DER${_PROBE}$P{function}"])
        wrong = [
            each for each in variables if spelt_as_in_equations(stands_for.get(_PLANT + each, "")) in reached
        ]
        outputs = [each for each in wrong if variables[each].get("causality") == "output"]
        has_other_effects = any(
            not each.is_plain and not each.is_bound and reached & each.uses for each in equations.in_order
        )
        if outputs or has_other_effects or reached & state_derivatives:
            raise InputError(
                f"{outputs[0] if outputs else 'the model'} needs the derivative of the input {name}, which "
                f"an FMU does not get and omc would take as zero. Pass {name} through a filter in the model "
                "(for a source of the Standard Library, exact=false), or make the derivative the input."
            )
        invalid += wrong
    if invalid := sorted(set(invalid)):
        logging.getLogger("fmuloop").warning(
            "%s: these variables need the derivative of an input, so they cannot be read: %s.",
            model.class_name,
            ", ".join(invalid),
        )
    return invalid


def _probe(class_name: str, inputs: Mapping[str, bool], functions: Mapping[str, str]) -> str:
    arrays: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
    for name in inputs:
        index = tuple(part for group in re.findall(r"\[(.*?)\]", name) for part in group.split(","))
        value = f"{functions[name]}(time)" if name in functions else f"pre({_PLANT}{name})"
        arrays[without_subscripts(name)][index] = value
    declared = "".join(
        f"function {name} input Real t; output Real y; algorithm y := sin(t);"
        f" annotation(Inline=false); end {name};\n"
        for name in functions.values()
    )
    modifiers = ", ".join(f"{name} = {_array_literal(values)}" for name, values in arrays.items())
    return f"model {_PROBE}\n{declared}.{class_name} {_PLANT[:-1]}({modifiers});\nend {_PROBE};"


def _array_literal(elements: Mapping[tuple[str, ...], str]) -> str:
    if () in elements:
        return elements[()]
    rows: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
    for index, value in elements.items():
        rows[index[0]][index[1:]] = value
    order = sorted(rows, key=lambda index: int(index) if index.isdigit() else 0)
    return "{" + ", ".join(_array_literal(rows[index]) for index in order) + "}"
