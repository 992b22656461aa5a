within FmuLoop.Bridges;
model IdealHBridge "Two lossless legs"
  extends PartialHBridge;
equation
  p.v = idealLeg(command)*rail.v;
  n.v = idealLeg(1 - command)*rail.v;
  -rail.i = idealLeg(command)*p.i + idealLeg(1 - command)*n.i;
end IdealHBridge;
