within FmuLoop.Networks;
model SaturatingFilter "With three inductors that each lose inductance with their own current"
  extends PartialFilter;
  parameter Units.Scale saturation "At I_sat, the incremental inductance is L/(1 + saturation)";
  parameter Units.Current I_sat(min=1e-6) "Current at which the saturation is stated";
protected
  final parameter Real k(unit="1/A2") = saturation/I_sat^2;
  Real slope[2](each unit="A/s") = der(i);

  function slopes "Of the currents, with the star point where it keeps their sum zero"
    input Real v_alpha, v_beta, i_alpha, i_beta, per_L, k;
    output Real alpha, beta;
  protected
    Real v_b = Functions.phaseB(v_alpha, v_beta);
    Real v_c = Functions.phaseB(v_alpha, -v_beta);
    Real y_a = per_L*(1 + k*i_alpha^2);
    Real y_b = per_L*(1 + k*Functions.phaseB(i_alpha, i_beta)^2);
    Real y_c = per_L*(1 + k*Functions.phaseB(i_alpha, -i_beta)^2);
    Real star = (y_a*v_alpha + y_b*v_b + y_c*v_c)/(y_a + y_b + y_c);
  algorithm
    (alpha, beta) := Functions.spacePhasor(y_a*(v_alpha - star), y_b*(v_b - star), y_c*(v_c - star));
  end slopes;
equation
  (slope[1], slope[2]) = slopes(
    bridge.v[1] - R*R_scale*i[1] - v[1], bridge.v[2] - R*R_scale*i[2] - v[2], i[1], i[2], per_L, k);
  annotation(Documentation(info="<html>
<p>Each phase's inductor saturates with its own current i.</p>
<pre>
incremental inductance = Lf/(1 + saturation (i/I_sat)²)
</pre>
</html>"));
end SaturatingFilter;
