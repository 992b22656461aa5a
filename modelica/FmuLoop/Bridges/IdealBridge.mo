within FmuLoop.Bridges;
model IdealBridge "Three lossless legs"
  extends PartialBridge;
protected
  function voltage
    input Real a, b, c, u;
    output Real alpha, beta;
  algorithm
    (alpha, beta) := Functions.spacePhasor(u*idealLeg(a), u*idealLeg(b), u*idealLeg(c));
  end voltage;
equation
  (plug.v[1], plug.v[2]) = voltage(command[1], command[2], command[3], rail.v);
  rail.i = -{idealLeg(command[k]) for k in 1:3}*Functions.phases(plug.i);
end IdealBridge;
