"""Run an SSP or an FMU in libcosim, in a process that never imports fmuloop.

Reads a request as JSON, and writes the rows after each step to the file that it names.
"""

import json
import sys
from pathlib import Path

from libcosimpy.CosimExecution import CosimExecution
from libcosimpy.CosimLogging import CosimLogLevel, log_output_level
from libcosimpy.CosimManipulator import CosimManipulator
from libcosimpy.CosimObserver import CosimObserver
from libcosimpy.CosimSlave import CosimLocalSlave

log_output_level(CosimLogLevel.WARNING)
request = json.load(sys.stdin)
if request["file"].endswith(".ssp"):
    execution = CosimExecution.from_ssp_file(request["file"])
else:
    execution = CosimExecution.from_step_size(round(request["step"] * 1e9))
    slave = CosimLocalSlave(request["file"], request["name"])
    execution.add_local_slave(slave)
observer, manipulator = CosimObserver.create_last_value(), CosimManipulator.create_override()
execution.add_observer(observer)
execution.add_manipulator(manipulator)


def find(path):
    name, _, variable = path.partition(".")
    index = execution.slave_index_from_instance_name(name)
    return index, [
        each.reference for each in execution.slave_variables(index) if each.name.decode() == variable
    ]


inputs = [(find(path), values) for path, values in request.get("inputs", {}).items()]
outputs = [find(path) for path in request["outputs"]]
rows = []
for row in range(request["rows"]):
    for variable, values in inputs:
        manipulator.slave_real_values(*variable, [values[row]])
    if not execution.step(request.get("steps_a_row", 1)):
        sys.exit(f"libcosim failed at row {row}")
    rows.append([observer.last_real_values(*variable)[0] for variable in outputs])
Path(request["out"]).write_text(json.dumps(rows))
