within FmuLoop.Plants;
model Phasor "A voltage source behind an impedance, in phasors, for outer-loop studies"
  parameter Units.Inductance L_line = 5e-3 "Inductance from the source to the bus";
  parameter Units.Resistance R_line = 0 "Resistance from the source to the bus";
  extends BusParameters;
  parameter Units.Inductance Lg(min=0) = 0 "Grid inductance; 0 for a stiff grid";
  parameter Units.Resistance Rg = 0 "Grid resistance";
  parameter Units.Frequency rated_frequency(min=1e-6) = 50 "Frequency at which the reactances are taken";

  input Units.Voltage voltage(start=380) "Source voltage, line-to-line RMS";
  input Units.Frequency frequency(start=50) "Source frequency";
  input Units.Angle phase(start=0) "Shift of the source's phase";
  input Units.Ratio breaker(start=1) "1 connects the grid to the bus, 0 parts them";

  output Units.Power P "Active power that the source gives";
  output Units.ReactivePower Q "Reactive power that the source gives";
  output Units.Angle angle "Angle by which the source leads the grid, not wrapped";
  output Units.Voltage bus_voltage "Bus voltage, line-to-line RMS";
  output Real bus_frequency(unit="Hz") "Frequency of the bus voltage";
protected
  constant Real pi = 2*asin(1.0);
  final parameter Units.AngularVelocity w = 2*pi*rated_frequency;
  final parameter Units.Conductance G_load = 1/R_load;
  final parameter Real per_Z2(unit="S2") = 1/(R_inductive^2 + (w*L_inductive)^2);
  Units.Angle slip(start=0, fixed=true) "What the difference in frequency has added to the angle";
  Units.Ratio following "How far the bus follows the source's frequency rather than the grid's";
equation
  der(slip) = 2*pi*(frequency - grid_frequency);
  angle = slip + phase - grid_phase;
  (P, Q, bus_voltage, following) = Networks.powerFlow(
    voltage, angle, R_line, w*L_line,
    G_load*load_scale + per_Z2*R_inductive*inductive_load_scale, -per_Z2*w*L_inductive*inductive_load_scale,
    breaker, grid_voltage, Rg*Zg_scale, w*Lg*Zg_scale);
  bus_frequency = grid_frequency + following*(frequency - grid_frequency);
  annotation(Documentation(info="<html>
<p>A balanced source E feeds a bus through Z = R_line + jω L_line. The bus carries the loads' admittance Y, and a
breaker to the grid U behind Zg = Rg + jω Lg. Currents follow the voltages at once; voltages are line-to-line RMS.</p>
<pre>
d(angle)/dt = 2π (frequency - grid_frequency)
(E - V)/Z = Y V + (V - U)/Zg,   the last term while the breaker is closed
P + jQ = E conj((E - V)/Z)
</pre>
</html>"));
end Phasor;
