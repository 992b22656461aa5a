within FmuLoop.Plants;
model DetailedParallelInverters "The two inverters with dead time, device drops, DC-link ripple and inductor saturation"
  extends ParallelInverters(unit(
    redeclare each Supplies.DCLink supply(R=R_dc, C=C_dc, U_ripple=Udc_ripple, f_ripple=ripple_frequency),
    redeclare each Bridges.RealBridge bridge(V_on=V_on, R_on=R_on, I_smooth=I_smooth),
    redeclare each Networks.SaturatingFilter filter(saturation=saturation, I_sat=I_sat)));
end DetailedParallelInverters;
