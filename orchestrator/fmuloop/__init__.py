"""Close a Python controller round a Modelica plant or any FMU, at machine-code speed."""
