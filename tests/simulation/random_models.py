"""Random Modelica models, and OpenModelica's own simulation of them."""

import subprocess

import numpy as np
import pandas as pd

from fmuloop.toolchain.openmodelica import require_omc, tool_environment
from fmuloop.toolchain.scripting import quote

# Each gives y from the signal u before it. a, b and c are random, from 0.5 to 1.5.
PARTS = {
    "stiff": "Real y(start=0, fixed=true); equation 1e-6*{a}*der(y) = u - y - {b}*y^3;",
    "ringing": (
        "Real y(start=0, fixed=true), v(start=0, fixed=true); "
        "equation der(y) = v; der(v) = 4000*{a}*(u - y) - 30*{b}*v;"
    ),
    "kink": "Real y(start=0, fixed=true); equation der(y) = 300*max(u - y - 0.2*{a}, 0) - 10*{b}*y;",
    "dead_zone": "Real y = noEvent(if abs(u) < 0.3*{a} then 0 else u - sign(u)*0.3*{a});",
    "relay": (
        "Boolean on(start=false, fixed=true); Real y(start=0, fixed=true); equation "
        "on = u > 0.3*{a} or pre(on) and u > 0.1*{b}; der(y) = 40*{c}*((if on then 1 else -1) - y);"
    ),
    "reset": (
        "Real y(start=0, fixed=true); equation der(y) = 10*{a}*(1 + u^2); "
        "when y > {b} then reinit(y, -0.5); end when;"
    ),
    "latch": (
        "discrete Real y(start=0, fixed=true); Real square = u*u; equation "
        "when square > 0.3*{a} then y = sin(20*time); end when;"
    ),
    "sampler": (
        "discrete Real y(start=0, fixed=true); equation when sample(0.003, 0.02*{a}) then y = u; end when;"
    ),
    "clock": (
        "Real state(start=0), y = hold(state); equation "
        "state = 0.5*previous(state) + 0.5*sample(u, Clock(0.0137*{a}));"
    ),
    "delay": "Real y = delay(u, 0.03*{a});",
    "diode": "Real y(start=0), i; equation 2*u = 10*{a}*i + y; i = 1e-9*(exp(y/0.04) - 1) + y/100;",
    "divider": "Real y, z; equation (2 + u^2)*y - {a}*z = u; y + (1 + {b})*z = {c}*u;",
}


def random_model(seed, chains=4):
    """Every part once, in random chains. Each chain starts with a sine. Returns the text and the outputs."""
    rng = np.random.default_rng(seed)
    classes, declarations, outputs = [], [], []
    for number, chain in enumerate(np.array_split(rng.permutation(list(PARTS)), chains)):
        source = f"{rng.uniform(0.8, 1.5):.3f}*sin({rng.uniform(10, 60):.3f}*time)"
        for name in chain:
            numbers = dict(zip("abc", rng.uniform(0.5, 1.5, 3).round(4), strict=True))
            classes.append(f"model {name}_ input Real u; {PARTS[name].format(**numbers)} end {name}_;")
            declarations.append(f"{name}_ {name}_part(u={source}); output Real y_{name} = {name}_part.y;")
            outputs.append(f"y_{name}")
            source = f"{name}_part.y + 0.5*sin({17 + 5 * number}*time)"
    return "\n".join(["model Random", *classes, *declarations, "end Random;"]), outputs


def simulate_with_omc(file, outputs, rows):
    """One second, at a tight tolerance and with short steps, which its delays need."""
    omc = require_omc()
    # conda-forge's omc remembers a compiler path of the machine that built it.
    compiler = next(omc.parent.glob("*-conda-*-cc"), "cc")
    (file.parent / "run.mos").write_text(
        f"setCompiler({quote(compiler)}); loadFile({quote(file)});"
        f'simulate(Random, numberOfIntervals={100 * rows}, tolerance=1e-9, outputFormat="csv",'
        f' cflags="-O0 -w", variableFilter="{"|".join(outputs)}", simflags="-noEventEmit"); getErrorString();'
    )
    said = subprocess.run(
        [omc, "run.mos"],
        cwd=file.parent,
        env=tool_environment(omc.parent.parent),
        capture_output=True,
        text=True,
    )
    assert "finished successfully" in said.stdout, said.stdout
    return pd.read_csv(file.with_name("Random_res.csv"), index_col="time")
