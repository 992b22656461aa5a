model Smooth "Equations with no events, each with a closed form"
  parameter Real tau(unit="s", min=1e-12) = 1;
  parameter Real gain = 1;
  parameter Real growth = 0;
  parameter Real omega(unit="rad/s") = 0;
  parameter Real coupling = 0;
  parameter Real evaluated = 2 annotation(Evaluate=true);
  final parameter Real fixed_value = 3;
  parameter Real derived = 2*gain;
  parameter Real weights[2] = {0, 0};
  parameter Integer count = 2;
  parameter Boolean is_doubled = true;
  Real sized[count] = fill(lag, count);
  input Real u(start=0.25);
  input Real w(start=0);
  input Real speed(unit="rad/s", start=0);
  output Real lag(start=0, fixed=true);
  output Real area(start=0, fixed=true);
  output Real through = gain*u;
  output Real other = w + weights[1] + 10*weights[2];
  output Real blowup(start=1, fixed=true);
  output Real forced(start=0, fixed=true);
  output Real first "Keeps the value that w had at the start";
  output Real angle(unit="rad", start=0, fixed=true);
  output Real cubic(start=0, fixed=true);
  Real twice;
initial equation
  first = w;
equation
  if is_doubled then
    twice = 2*lag + 0*(evaluated + fixed_value + derived);
  else
    twice = 0;
  end if;
  der(lag) = (u - lag)/tau;
  der(area) = u;
  der(blowup) = growth*blowup^2;
  der(forced) = omega*cos(omega*time);
  der(first) = 0;
  der(angle) = speed;
  der(cubic) = coupling*(u - cubic - cubic^3);
end Smooth;
