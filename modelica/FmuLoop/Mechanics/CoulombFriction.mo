within FmuLoop.Mechanics;
model CoulombFriction "A constant torque against the motion"
  parameter Units.Torque T(min=0) "Friction torque";
  parameter Units.AngularVelocity speed_smooth(min=1e-6) "Speed within which the torque changes sign";
  Interfaces.Flange flange;
protected
  final parameter Real per_speed(unit="s/rad") = 1/speed_smooth;
equation
  flange.tau = T*Functions.smoothSign(per_speed*der(flange.phi));
  annotation(Documentation(info="<html>
<p>Dry friction opposes the motion. Its sign is smoothed within ±speed_smooth.</p>
<pre>
friction = T_coulomb sign(ω)
</pre>
</html>"));
end CoulombFriction;
