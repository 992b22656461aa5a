within FmuLoop.Networks;
partial model PartialFilter "An LC filter with star-connected capacitors, less its inductors' law"
  parameter Units.Inductance L "Inductance";
  parameter Units.Resistance R "Resistance of an inductor";
  parameter Units.Capacitance C "Capacitance";
  input Units.Scale R_scale = 1 "Factor on R";
  Interfaces.Plug bridge "Inductor side";
  Interfaces.Plug terminal "Capacitor side";
  Units.Current i[2](each start=0, each fixed=true, each nominal=10, each stateSelect=StateSelect.always)
    "Inductor current";
  Units.Voltage v[2](each start=0, each fixed=true, each nominal=100, each stateSelect=StateSelect.always)
    "Capacitor voltage";
protected
  final parameter Real per_L(unit="1/H") = 1/L;
  final parameter Real per_C(unit="1/F") = 1/C;
equation
  bridge.i = i;
  terminal.v = v;
  der(v) = per_C*(i + terminal.i);
end PartialFilter;
