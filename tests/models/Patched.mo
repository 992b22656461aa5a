package Patched "Models that omc's own FMUs get wrong"
  model Hybrid
    parameter String text = "a\nb\t\"c\" \\ é <&>";
    parameter Real limit = 1e9;
    parameter Real function_limit = 1e9;
    input Boolean press(start=false);
    input Real u(start=0);
    output Integer presses(start=0, fixed=true);
    output Real limited = if u > 5 then 5 else u;
    output Real since(start=0, fixed=true);
    output Real i(start=0, fixed=true);
    discrete output Real latched(start=0, fixed=true);
    output Real on_time(start=0, fixed=true);
    output Real ticks = hold(count);
    output Real tick_area(start=0, fixed=true);
    output Real late = delay(u, 0.5);
    Real power = (400 + 0.1*i)*i "No derivative depends on it";
    Real count(start=0), one = 1 + u;
  equation
    der(since) = 1;
    when press then
      presses = pre(presses) + 1;
      reinit(since, 0);
    end when;
    der(i) = guarded(i, function_limit);
    when power > 20e3 then
      latched = i;
    end when;
    der(on_time) = if sin(100*time) > 0.9 then 1 else 0;
    count = previous(count) + sample(one, Clock(0.03));
    der(tick_area) = ticks;
    assert(i < limit, "i is over its limit");
  end Hybrid;

  function guarded
    input Real x, limit;
    output Real y;
  algorithm
    assert(x < limit, "x is too large for this function");
    y := 100;
    annotation(Inline=false);
  end guarded;

  model Pendulum "It needs dynamic state selection"
    output Real x(start=0.9, fixed=true), y(start=-0.4);
    output Real energy = 0.5*(vx^2 + vy^2) + 9.81*y;
    Real vx(start=0, fixed=true), vy, F;
  equation
    der(x) = vx;
    der(y) = vy;
    der(vx) = -x*F;
    der(vy) = -9.81 - y*F;
    x^2 + y^2 = 1;
  end Pendulum;

  model Diode "Its Jacobian spans hundreds of orders of magnitude"
    input Real u;
    output Real i(start=0);
    Real v(start=0.5);
  equation
    u = 100*i + v;
    i = 1e-12*(exp(v/0.026) - 1);
  end Diode;

  model Guarded "Its checks are violated only between samples"
    parameter Real limit = 2;
    parameter Real scale = 0;
    output Real x(start=0, fixed=true);
    Real y(max=0.9) = scale*x;
  equation
    der(x) = 10*cos(10*time);
    assert(x < limit, "x is over its limit");
  end Guarded;

  model Tank
    type Valve = enumeration(shut, half, open);
    parameter Valve valve = Valve.shut;
    output Valve position = valve;
    output Real level(start=1, fixed=true);
    output Real depth(start=1) "Its start value is only a first guess";
    Real outflow = (Integer(valve) - 1)*level;
  equation
    der(level) = -outflow;
    depth^3 + depth = 2*level;
  end Tank;
end Patched;
