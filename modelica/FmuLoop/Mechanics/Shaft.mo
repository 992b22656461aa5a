within FmuLoop.Mechanics;
model Shaft "A rigid inertia with viscous friction and a load"
  parameter Units.Inertia J "Inertia";
  parameter Units.Damping B "Viscous friction";
  input Units.Scale J_scale = 1 "Factor on J";
  input Units.Torque load_torque = 0 "Load; a positive one brakes";
  Interfaces.Flange flange;
  Units.Angle angle(start=0, fixed=true, nominal=10, stateSelect=StateSelect.prefer) "Angle";
  Units.AngularVelocity speed(start=0, fixed=true, nominal=10, stateSelect=StateSelect.prefer) "Speed";
equation
  angle = flange.phi;
  der(angle) = speed;
  J*J_scale*der(speed) = flange.tau - B*speed - load_torque;
end Shaft;
