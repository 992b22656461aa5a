within FmuLoop.Plants;
model DetailedPMSM "The PMSM with dead time, device drops, DC-link ripple and magnetic saturation"
  extends PMSM(
    redeclare Supplies.DCLink supply(R=R_dc, C=C_dc, U_ripple=Udc_ripple, f_ripple=ripple_frequency),
    redeclare Bridges.RealBridge bridge(V_on=V_on, R_on=R_on, I_smooth=I_smooth),
    redeclare Machines.SaturatingSynchronousMachine machine(saturation=saturation, I_sat=I_sat));
end DetailedPMSM;
