within FmuLoop.Plants;
model DetailedPMSM "The PMSM with dead time, device drops, DC-link ripple and magnetic saturation"
  extends PMSM(
    redeclare Supplies.DCLink supply(R=R_dc, C=C_dc, U_ripple=Udc_ripple, f_ripple=ripple_frequency),
    bridge(redeclare model Leg = Bridges.RealLeg(V_on=V_on, R_on=R_on, I_smooth=I_smooth)),
    redeclare Machines.SaturatingSynchronousMachine machine(saturation=saturation, I_sat=I_sat));
  annotation(Documentation(info="<html>
<p>At this level each duty input is its leg's state: 1 upper on, 0 lower on, 0.5 both off. With both off, the
diodes put the leg on the rail that opposes its current. The stator's own flux in each axis is L m.</p>
<pre>
leg drop = V_on sign(i) + R_on i,   with the sign smoothed within ±I_smooth
C_dc du_dc/dt = (Udc + Udc_ripple sin(2π ripple_frequency t) - u_dc)/R_dc - i_dc
i = m (1 + saturation (m/I_sat)²),   in each axis
</pre>
</html>"));
end DetailedPMSM;
