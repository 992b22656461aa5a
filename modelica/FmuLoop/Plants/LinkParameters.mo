within FmuLoop.Plants;
partial model LinkParameters "What every DC link is given"
  parameter Units.Resistance R_dc = 0.2 "Resistance of the supply; 0 makes the bus stiff";
  parameter Units.Capacitance C_dc "DC-link capacitance";
  parameter Units.Voltage Udc_ripple(min=0) = 2 "Amplitude of the supply's rectifier ripple";
  parameter Units.Frequency ripple_frequency "Frequency of the supply's rectifier ripple";
end LinkParameters;
