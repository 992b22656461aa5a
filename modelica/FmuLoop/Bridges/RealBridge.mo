within FmuLoop.Bridges;
model RealBridge "Three legs with diodes and device drops"
  extends PartialBridge;
  extends Devices;
protected
  function legs
    input Real a, b, c, u, i_alpha, i_beta, V_on, R_on, per_I;
    output Real alpha, beta, drawn;
  protected
    Real v_a, v_b, v_c, drawn_a, drawn_b, drawn_c;
  algorithm
    (v_a, drawn_a) := realLeg(a, u, i_alpha, V_on, R_on, per_I);
    (v_b, drawn_b) := realLeg(b, u, Functions.phaseB(i_alpha, i_beta), V_on, R_on, per_I);
    (v_c, drawn_c) := realLeg(c, u, Functions.phaseB(i_alpha, -i_beta), V_on, R_on, per_I);
    (alpha, beta) := Functions.spacePhasor(v_a, v_b, v_c);
    drawn := drawn_a + drawn_b + drawn_c;
  end legs;
equation
  (plug.v[1], plug.v[2], rail.i) = legs(
    command[1], command[2], command[3], rail.v, -plug.i[1], -plug.i[2], V_on, R_on, per_I);
end RealBridge;
