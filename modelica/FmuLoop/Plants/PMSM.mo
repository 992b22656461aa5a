within FmuLoop.Plants;
model PMSM "Permanent-magnet synchronous machine on a three-phase bridge"
  parameter Units.Resistance Rs = 0.2 "Stator resistance";
  parameter Units.Inductance Ld = 8.5e-3 "d-axis inductance";
  parameter Units.Inductance Lq = 8.5e-3 "q-axis inductance";
  parameter Units.Flux psi_f(min=0) = 0.175 "Magnet flux linkage (peak)";
  parameter Integer pole_pairs(min=1) = 4 "Pole pairs";
  parameter Units.Inertia J = 1e-3 "Inertia";
  parameter Units.Damping B = 1e-3 "Viscous friction";
  extends BridgeParameters(Udc=311, I_smooth=0.2);
  extends LinkParameters(C_dc=1e-3, ripple_frequency=100);
  parameter Units.Scale saturation = 0.1 "Extra current, as a share, for the flux that I_sat would give unsaturated";
  parameter Units.Current I_sat(min=1e-6) = 10 "Current at which the saturation is stated";

  input Units.Ratio duty_a(start=0.5) "Duty of leg a";
  input Units.Ratio duty_b(start=0.5) "Duty of leg b";
  input Units.Ratio duty_c(start=0.5) "Duty of leg c";
  input Units.Torque load_torque(start=0) "Load; a positive one brakes";
  input Units.Scale Rs_scale(start=1) "Factor on Rs";
  input Units.Scale psi_f_scale(start=1) "Factor on psi_f";
  input Units.Scale J_scale(start=1, min=1e-6) "Factor on J";
  input Units.Scale Udc_scale(start=1) "Factor on Udc";

  output Units.Current i_a "Current of phase a";
  output Units.Current i_b "Current of phase b";
  output Units.Current i_c "Current of phase c";
  output Units.AngularVelocity speed = shaft.speed "Mechanical speed";
  output Units.Angle angle = shaft.angle "Mechanical angle, not wrapped";
  output Units.Torque torque = -machine.flange.tau "Air-gap torque";
  output Units.Voltage u_dc = supply.rail.v "Bus voltage";

  replaceable Supplies.StiffSupply supply constrainedby Supplies.PartialSupply(U=Udc, scale=Udc_scale);
  replaceable Bridges.IdealBridge bridge constrainedby Bridges.PartialBridge(command={duty_a, duty_b, duty_c});
  replaceable Machines.SynchronousMachine machine constrainedby Machines.PartialSynchronousMachine(
    Rs=Rs, Ld=Ld, Lq=Lq, psi_f=psi_f, pole_pairs=pole_pairs, Rs_scale=Rs_scale, psi_f_scale=psi_f_scale);
  Mechanics.Shaft shaft(J=J, B=B, J_scale=J_scale, load_torque=load_torque);
equation
  connect(supply.rail, bridge.rail);
  connect(bridge.plug, machine.plug);
  connect(machine.flange, shaft.flange);
  {i_a, i_b, i_c} = Functions.phases(machine.plug.i);
  annotation(Documentation(info="<html>
<p>A star-connected permanent-magnet machine, salient or not, on a two-level bridge. Each leg applies duty·Udc,
with the duty limited to [0, 1]; when switched, the duty is the leg's state, 1 or 0. In the rotor's frame, with
p pole pairs and the mechanical speed ω:</p>
<pre>
Ld di_d/dt = v_d - Rs i_d + p ω Lq i_q
Lq di_q/dt = v_q - Rs i_q - p ω (Ld i_d + psi_f)
torque = 1.5 p (psi_f i_q + (Ld - Lq) i_d i_q)
J dω/dt = torque - B ω - load_torque
</pre>
</html>"));
end PMSM;
