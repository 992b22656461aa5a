model Events "Time events, state events, discrete ports, and ways to fail"
  parameter Real period = 1e-4;
  parameter Real duty = 2;
  parameter Real gravity = 0;
  parameter Real sliding = 0;
  parameter Real fails_at = 1e9;
  parameter Real ends_at = 1e9;
  input Real u(start=0);
  input Integer n(start=0);
  input Boolean on(start=false);
  output Integer ticks(start=0, fixed=true);
  output Real held(start=0, fixed=true);
  output Real pulse_area(start=0, fixed=true);
  output Real limited = if u > 5 then 5 else u;
  output Real height(start=1, fixed=true);
  output Integer bounces(start=0, fixed=true);
  output Real counted(start=0, fixed=true);
  output Boolean off = not on;
  output Real slider(start=1, fixed=true);
  Real velocity(start=0, fixed=true);
  discrete Real last_tick(start=0, fixed=true);
equation
  when sample(0, period) then
    ticks = pre(ticks) + 1;
    held = u;
    last_tick = time;
  end when;
  der(pulse_area) = if time < last_tick + duty*period then 1 else 0;
  der(height) = velocity;
  der(velocity) = -gravity;
  when height < 0 then
    reinit(velocity, -0.5*pre(velocity));
    bounces = pre(bounces) + 1;
  end when;
  der(counted) = if on then n else 0;
  der(slider) = if slider > 0 then -sliding else sliding;
  assert(time < fails_at, "The winding is too hot");
  when time >= ends_at then
    terminate("The tank is full");
  end when;
end Events;
