"""From Modelica to FMUs: OpenModelica, the build and its cache, and the library of plants."""
