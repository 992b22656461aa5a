within FmuLoop.Bridges;
model RealHBridge "Two legs with diodes and device drops"
  extends PartialHBridge;
  extends Devices;
protected
  Units.Current drawn[2] "What each leg takes from the rail";
equation
  (p.v, drawn[1]) = realLeg(command, rail.v, -p.i, V_on, R_on, per_I);
  (n.v, drawn[2]) = realLeg(1 - command, rail.v, -n.i, V_on, R_on, per_I);
  rail.i = sum(drawn);
end RealHBridge;
