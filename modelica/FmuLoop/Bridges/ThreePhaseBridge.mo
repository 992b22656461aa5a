within FmuLoop.Bridges;
model ThreePhaseBridge "Three legs that feed a load with a floating star point"
  replaceable model Leg = IdealLeg constrainedby PartialLeg;
  input Units.Ratio command[3] "Commands of the legs a, b and c";
  Interfaces.Pin rail "Positive rail";
  Interfaces.Plug plug "AC side";
  Leg leg[3](command=command);
protected
  model Terminals "Three conductors seen as a space phasor"
    Interfaces.Pin pin[3];
    Interfaces.Plug plug;
  equation
    plug.v = Functions.spacePhasor(pin.v);
    pin.i = -Functions.phases(plug.i);
  end Terminals;
  Terminals terminals;
equation
  for k in 1:3 loop
    connect(rail, leg[k].rail);
    connect(leg[k].terminal, terminals.pin[k]);
  end for;
  connect(terminals.plug, plug);
end ThreePhaseBridge;
