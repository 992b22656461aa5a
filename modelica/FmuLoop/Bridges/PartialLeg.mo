within FmuLoop.Bridges;
partial model PartialLeg "Two switches between the positive rail and the ground"
  input Units.Ratio command "What drives the leg";
  Interfaces.Pin rail "Positive rail";
  Interfaces.Pin terminal "Midpoint";
  Units.Ratio share "Share of the time for which the midpoint is on the positive rail";
  Units.Voltage drop "Voltage lost in the conducting device";
equation
  terminal.v = share*rail.v - drop;
  rail.i = -share*terminal.i;
end PartialLeg;
