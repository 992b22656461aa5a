within FmuLoop.Bridges;
model HBridge "Two legs that switch in opposition (bipolar modulation)"
  replaceable model Leg = IdealLeg constrainedby PartialLeg;
  input Units.Ratio command "Command of the positive leg";
  Interfaces.Pin rail "Positive rail";
  Interfaces.Pin p "Positive terminal";
  Interfaces.Pin n "Negative terminal";
  Leg leg[2](command={command, 1 - command});
equation
  connect(rail, leg[1].rail);
  connect(rail, leg[2].rail);
  connect(leg[1].terminal, p);
  connect(leg[2].terminal, n);
end HBridge;
