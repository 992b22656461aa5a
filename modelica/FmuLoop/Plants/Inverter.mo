within FmuLoop.Plants;
model Inverter "Three-phase inverter with an LC filter, a line, loads and a grid"
  extends PartialInverter(
    final n=1, unit(command={{duty_a, duty_b, duty_c}}), network(L_line={L_line}, R_line={R_line}));
  parameter Units.Inductance L_line(min=0) = 0 "Inductance of the line from the filter to the bus";
  parameter Units.Resistance R_line = 0 "Resistance of the line from the filter to the bus";

  input Units.Ratio duty_a(start=0.5) "Duty of leg a";
  input Units.Ratio duty_b(start=0.5) "Duty of leg b";
  input Units.Ratio duty_c(start=0.5) "Duty of leg c";
  output Units.Current i_a "Inductor current of phase a";
  output Units.Current i_b "Inductor current of phase b";
  output Units.Current i_c "Inductor current of phase c";
  output Units.Voltage v_a "Capacitor voltage of phase a";
  output Units.Voltage v_b "Capacitor voltage of phase b";
  output Units.Voltage v_c "Capacitor voltage of phase c";
  output Units.Current io_a "Output current of phase a";
  output Units.Current io_b "Output current of phase b";
  output Units.Current io_c "Output current of phase c";
  output Units.Voltage u_dc = unit[1].supply.rail.v "DC bus voltage";
equation
  {i_a, i_b, i_c} = Functions.phases(unit[1].filter.i);
  {v_a, v_b, v_c} = Functions.phases(unit[1].filter.v);
  {io_a, io_b, io_c} = Functions.phases(network.unit[1].i);
end Inverter;
