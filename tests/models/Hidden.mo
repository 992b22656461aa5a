package Hidden "Plants that do something between the points where an integrator would look"
  constant Real pi = 3.141592653589793;

  model Kinks "No events, so only the derivatives show them"
    parameter Real mains = 0 "Frequency";
    parameter Real pulse_time = -1e9;
    parameter Real carrier = 0 "Frequency";
    parameter Real omega = 0;
    input Real u(start=0);
    output Real forced(start=0, fixed=true);
    output Real v(start=0, fixed=true), i(start=0, fixed=true), charge(start=0, fixed=true);
    output Real rectified(start=0, fixed=true), heat(start=0, fixed=true), on(start=0, fixed=true);
    Real clamped = max(v - 12, 0)/0.1;
  equation
    10e-6*der(i) = u - 0.4*i - v;
    10e-6*der(v) = i - clamped;
    der(charge) = clamped;
    der(forced) = omega*cos(omega*time);
    der(heat) = exp(-((time - pulse_time)/0.01)^2);
    1e-3*der(rectified) = max(325*sin(2*pi*mains*time) - rectified, 0)/0.5 - rectified/10000;
    der(on) = max(-cos(2*pi*carrier*time) - 0.9, 0);
  end Kinks;

  model Scales "Smooth, but with states whose size says little"
    parameter Real drive = 0 "Torque on both inertias";
    parameter Real w0 = 0;
    parameter Real tiny0 = 0, rate = 0, inflow = 0;
    parameter Real coil = 0 "1 / inductance";
    input Real u(start=0);
    Real p1(start=0, fixed=true), p2(start=0, fixed=true), w1(start=w0, fixed=true), w2(start=w0, fixed=true);
    output Real torque = 1000*(p1 - p2) + 0.02*(w1 - w2) + 1e9*(p1 - p2)^3*(1 - coil/1e5);
    output Real tiny(start=tiny0, fixed=true);
    output Real i(start=0, fixed=true), v(start=0, fixed=true), loss(start=0, fixed=true);
    parameter Real noisy = 0;
    Real zero_sequence(start=0, fixed=true), angle(start=0, fixed=true);
    parameter Real shaft = 0 "Share of u that acts on the shaft";
  equation
    der(p1) = w1;
    der(p2) = w2;
    1e-3*der(w1) = shaft*u + drive - torque;
    1e-3*der(w2) = drive + torque - shaft*u;
    der(tiny) = inflow - rate*tiny^2;
    der(i) = coil*(u - i - v);
    der(v) = coil*i;
    der(loss) = i^2;
    der(angle) = noisy;
    der(zero_sequence) = 1e6*noisy*(sin(angle) + sin(angle + 2*pi/3) + sin(angle - 2*pi/3));
  end Scales;

  model Switches
    parameter Real carrier = 0 "Frequency";
    parameter Real gravity = 0, restitution = 0.7, rest_speed = 0;
    input Real enable(start=0);
    input Real u(start=1);
    output Real on(start=0, fixed=true);
    output Real height(start=1, fixed=true);
    output Real root(start=0, fixed=true);
    Real speed(start=0, fixed=true);
    parameter Real closes_at = 1e9;
    output Real v(start=0, fixed=true);
    Boolean flying(start=true, fixed=true);
  equation
    der(on) = if enable*sin(2*pi*carrier*time) > 0.9 then 1 else 0;
    der(root) = if u > 0 then sqrt(u) else 0;
    der(v) = if time > closes_at then (1 - v)/1e-16 else 0;
    der(height) = speed;
    der(speed) = if flying then -gravity else 0;
    when height < 0 then
      flying = -pre(speed) > rest_speed;
      reinit(speed, if flying then -restitution*pre(speed) else 0);
    end when;
  end Switches;

  model Arc "Its voltage jumps at the zero of its current, and only very near that zero is it quenched"
    output Real i(start=1, fixed=true);
    Boolean quenched(start=false, fixed=true);
  equation
    quenched = abs(i) <= 1e-7 or pre(quenched);
    der(i) = if quenched then 0 else -10 - 2*noEvent(sign(i));
  end Arc;

  model Delays
    parameter Real late_by = 0.005, frequency = 50;
    input Real u(start=0);
    output Real wave = delay(sin(2*pi*frequency*time), late_by);
    Real late = delay(u, late_by);
    output Real area(start=0, fixed=true);
  equation
    der(area) = late;
  end Delays;
end Hidden;
