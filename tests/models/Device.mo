model Device "A static characteristic, and a lag that starts at rest"
  parameter Real offset = 0;
  parameter Real gain = 0;
  parameter Real square = 0;
  parameter Real leakage = 0;
  parameter Real thermal_voltage = 1e9;
  input Real u(start=0);
  input Real v(start=0);
  output Real y = offset + v + gain*u + square*u^2 + leakage*(exp(u/thermal_voltage) - 1);
  output Real lagged;
initial equation
  der(lagged) = 0;
equation
  der(lagged) = y - lagged;
end Device;
