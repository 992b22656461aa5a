within FmuLoop.Plants;
partial model BusParameters "The balanced loads and the grid's source, as the circuit and phasor models share them"
  parameter Units.Resistance R_load(min=1e-6) = 14.44 "Resistive load, each phase in star";
  parameter Units.Inductance L_inductive = 0.1532 "Inductive load, each phase in star";
  parameter Units.Resistance R_inductive = 2.4 "Series resistance of the inductive load";
  input Units.Scale load_scale(start=1) "Number of resistive loads connected; may be a fraction";
  input Units.Scale inductive_load_scale(start=0) "Number of inductive loads connected; may be a fraction";
  input Units.Voltage grid_voltage(start=380) "Grid voltage, line-to-line RMS";
  input Units.Frequency grid_frequency(start=50) "Grid frequency";
  input Units.Angle grid_phase(start=0) "Shift of the grid's phase";
  input Units.Scale Zg_scale(start=1, min=1e-6) "Factor on Lg and Rg";
end BusParameters;
