within FmuLoop.Plants;
model DCDrive "Separately excited DC machine on an H-bridge"
  parameter Units.Resistance Ra = 0.5 "Armature resistance";
  parameter Units.Inductance La = 5e-3 "Armature inductance";
  parameter Real K(unit="V.s/rad", min=0) = 1.27744 "Machine constant at rated field";
  parameter Units.Inertia J = 0.1 "Inertia";
  parameter Units.Damping B = 0 "Viscous friction";
  parameter Units.Resistance R_field(min=1e-9) = 110 "Field resistance";
  parameter Units.Inductance L_field = 11 "Field inductance";
  parameter Units.Voltage U_field(min=1e-6) = 220 "Rated field voltage";
  extends BridgeParameters(Udc=220, I_smooth=0.3);
  parameter Units.Voltage V_brush(min=0) = 1 "Drop across both brushes";
  parameter Units.Torque T_coulomb(min=0) = 0.3 "Coulomb friction";
  parameter Units.AngularVelocity speed_smooth(min=1e-6) = 0.01 "Speed within which the friction changes sign";

  input Units.Ratio duty(start=0.5) "Duty; the mean armature voltage is Udc (2 duty - 1)";
  input Units.Torque load_torque(start=0) "Load; a positive one brakes";
  input Units.Scale U_field_scale(start=1) "Factor on U_field; below 1 it weakens the field";
  input Units.Scale Ra_scale(start=1) "Factor on Ra";
  input Units.Scale K_scale(start=1) "Factor on K";
  input Units.Scale J_scale(start=1, min=1e-6) "Factor on J";
  input Units.Scale Udc_scale(start=1) "Factor on Udc";

  output Units.Current current = machine.current "Armature current";
  output Units.AngularVelocity speed = shaft.speed "Speed";
  output Units.Torque torque = -machine.flange.tau "Air-gap torque";
  output Units.Current field_current = machine.field_current "Field current";

  Supplies.StiffSupply supply(U=Udc, scale=Udc_scale);
  Supplies.StiffSupply exciter(U=U_field, scale=U_field_scale);
  replaceable Bridges.IdealHBridge bridge constrainedby Bridges.PartialHBridge(command=duty);
  replaceable Machines.Contact brushes;
  Machines.DCMachine machine(
    Ra=Ra, La=La, K=K, R_field=R_field, L_field=L_field, U_field=U_field, Ra_scale=Ra_scale, K_scale=K_scale);
  Mechanics.Shaft shaft(J=J, B=B, J_scale=J_scale, load_torque=load_torque);
equation
  connect(supply.rail, bridge.rail);
  connect(bridge.p, brushes.p);
  connect(brushes.n, machine.p);
  connect(machine.n, bridge.n);
  connect(exciter.rail, machine.field);
  connect(machine.flange, shaft.flange);
  annotation(Documentation(info="<html>
<p>A separately excited DC machine on an H-bridge with bipolar modulation. The duty is limited to [0, 1]; when
switched, it is the positive leg's state, 1 or 0. The field current i_f starts at its rated value U_field/R_field.</p>
<pre>
La di/dt = Udc (2 duty - 1) - Ra i - k ω,   k = K i_f R_field/U_field
L_field di_f/dt = U_field - R_field i_f
J dω/dt = k i - B ω - load_torque
</pre>
</html>"));
end DCDrive;
