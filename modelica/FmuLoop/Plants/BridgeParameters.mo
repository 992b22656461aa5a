within FmuLoop.Plants;
partial model BridgeParameters "What every bridge is given"
  parameter Units.Voltage Udc(min=1e-6) "Supply voltage";
  parameter Units.Voltage V_on(min=0) = 1 "Threshold voltage of a switch or diode";
  parameter Units.Resistance R_on = 0.02 "Slope resistance of a switch or diode";
  parameter Units.Current I_smooth(min=1e-6) "Current within which the diodes hand over gradually";
end BridgeParameters;
