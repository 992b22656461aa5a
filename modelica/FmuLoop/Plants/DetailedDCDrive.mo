within FmuLoop.Plants;
model DetailedDCDrive "The DC drive with dead time, device and brush drops, and Coulomb friction"
  extends DCDrive(
    redeclare Bridges.RealHBridge bridge(V_on=V_on, R_on=R_on, I_smooth=I_smooth),
    redeclare Machines.Brushes brushes(V=V_brush, I_smooth=I_smooth));
  Mechanics.CoulombFriction friction(T=T_coulomb, speed_smooth=speed_smooth);
equation
  connect(friction.flange, shaft.flange);
end DetailedDCDrive;
