within FmuLoop.Plants;
model ParallelInverters "Two inverters, each with its LC filter and its line, on one bus"
  extends PartialInverter(
    final n=2,
    unit(command={{duty_a1, duty_b1, duty_c1}, {duty_a2, duty_b2, duty_c2}}),
    network(L_line={L_line1, L_line2}, R_line={R_line1, R_line2}, line_breaker={breaker1, breaker2}));
  parameter Units.Inductance L_line1 = 1e-3 "Line inductance of unit 1";
  parameter Units.Resistance R_line1 = 0.1 "Line resistance of unit 1";
  parameter Units.Inductance L_line2 = 2e-3 "Line inductance of unit 2";
  parameter Units.Resistance R_line2 = 0.2 "Line resistance of unit 2";

  input Units.Ratio breaker1(start=1) "1 connects unit 1 to the bus, 0 parts them";
  input Units.Ratio duty_a1(start=0.5) "Duty of leg a, unit 1";
  input Units.Ratio duty_b1(start=0.5) "Duty of leg b, unit 1";
  input Units.Ratio duty_c1(start=0.5) "Duty of leg c, unit 1";
  output Units.Current i_a1 "Inductor current of phase a, unit 1";
  output Units.Current i_b1 "Inductor current of phase b, unit 1";
  output Units.Current i_c1 "Inductor current of phase c, unit 1";
  output Units.Voltage v_a1 "Capacitor voltage of phase a, unit 1";
  output Units.Voltage v_b1 "Capacitor voltage of phase b, unit 1";
  output Units.Voltage v_c1 "Capacitor voltage of phase c, unit 1";
  output Units.Current io_a1 "Output current of phase a, unit 1";
  output Units.Current io_b1 "Output current of phase b, unit 1";
  output Units.Current io_c1 "Output current of phase c, unit 1";
  output Units.Voltage u_dc1 = unit[1].supply.rail.v "DC bus voltage, unit 1";

  input Units.Ratio breaker2(start=1) "1 connects unit 2 to the bus, 0 parts them";
  input Units.Ratio duty_a2(start=0.5) "Duty of leg a, unit 2";
  input Units.Ratio duty_b2(start=0.5) "Duty of leg b, unit 2";
  input Units.Ratio duty_c2(start=0.5) "Duty of leg c, unit 2";
  output Units.Current i_a2 "Inductor current of phase a, unit 2";
  output Units.Current i_b2 "Inductor current of phase b, unit 2";
  output Units.Current i_c2 "Inductor current of phase c, unit 2";
  output Units.Voltage v_a2 "Capacitor voltage of phase a, unit 2";
  output Units.Voltage v_b2 "Capacitor voltage of phase b, unit 2";
  output Units.Voltage v_c2 "Capacitor voltage of phase c, unit 2";
  output Units.Current io_a2 "Output current of phase a, unit 2";
  output Units.Current io_b2 "Output current of phase b, unit 2";
  output Units.Current io_c2 "Output current of phase c, unit 2";
  output Units.Voltage u_dc2 = unit[2].supply.rail.v "DC bus voltage, unit 2";
equation
  {i_a1, i_b1, i_c1} = Functions.phases(unit[1].filter.i);
  {v_a1, v_b1, v_c1} = Functions.phases(unit[1].filter.v);
  {io_a1, io_b1, io_c1} = Functions.phases(network.unit[1].i);
  {i_a2, i_b2, i_c2} = Functions.phases(unit[2].filter.i);
  {v_a2, v_b2, v_c2} = Functions.phases(unit[2].filter.v);
  {io_a2, io_b2, io_c2} = Functions.phases(network.unit[2].i);
end ParallelInverters;
