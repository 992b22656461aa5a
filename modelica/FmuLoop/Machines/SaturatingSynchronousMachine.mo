within FmuLoop.Machines;
model SaturatingSynchronousMachine "Each axis needs ever more current for its flux"
  extends PartialSynchronousMachine;
  parameter Units.Scale saturation "Extra current, as a share, for the flux that I_sat would give unsaturated";
  parameter Units.Current I_sat(min=1e-6) "Current at which the saturation is stated";
protected
  final parameter Real k(unit="1/A2") = saturation/I_sat^2;
equation
  i_d = m_d*(1 + k*m_d*m_d);
  i_q = m_q*(1 + k*m_q*m_q);
  annotation(Documentation(info="<html>
<p>Each axis saturates by itself. The stator's own flux in it is L m, in place of L i.</p>
<pre>
i = m (1 + saturation (m/I_sat)²)
</pre>
</html>"));
end SaturatingSynchronousMachine;
