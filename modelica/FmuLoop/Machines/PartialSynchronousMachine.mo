within FmuLoop.Machines;
partial model PartialSynchronousMachine "A permanent-magnet machine in its rotor's frame, less its magnetisation curve"
  parameter Units.Resistance Rs "Stator resistance";
  parameter Units.Inductance Ld "d-axis inductance";
  parameter Units.Inductance Lq "q-axis inductance";
  parameter Units.Flux psi_f(min=0) "Magnet flux linkage";
  parameter Integer pole_pairs(min=1) "Pole pairs";
  input Units.Scale Rs_scale = 1 "Factor on Rs";
  input Units.Scale psi_f_scale = 1 "Factor on psi_f";
  Interfaces.Plug plug "Stator";
  Interfaces.Flange flange "Rotor; at angle 0 the d axis is on phase a";
  Units.Current i_d "d-axis current";
  Units.Current i_q "q-axis current";
  Units.Current m_d(start=0, fixed=true, nominal=10, stateSelect=StateSelect.always)
    "Stator's own d-axis flux over Ld";
  Units.Current m_q(start=0, fixed=true, nominal=10, stateSelect=StateSelect.always)
    "Stator's own q-axis flux over Lq";
protected
  final parameter Real per_Ld(unit="1/H") = 1/Ld;
  final parameter Real per_Lq(unit="1/H") = 1/Lq;
  Real c "Cosine of the electrical angle";
  Real s "Sine of the electrical angle";
equation
  (c, s) = Functions.direction(pole_pairs*flange.phi);
  der(m_d) = per_Ld*(c*plug.v[1] + s*plug.v[2] - Rs*Rs_scale*i_d + pole_pairs*der(flange.phi)*Lq*m_q);
  der(m_q) = per_Lq*(c*plug.v[2] - s*plug.v[1] - Rs*Rs_scale*i_q - pole_pairs*der(flange.phi)*(Ld*m_d + psi_f*psi_f_scale));
  plug.i = {c*i_d - s*i_q, s*i_d + c*i_q};
  -flange.tau = 1.5*pole_pairs*((Ld*m_d + psi_f*psi_f_scale)*i_q - Lq*m_q*i_d);
end PartialSynchronousMachine;
