model Exported "What OpenModelica's own FMUs get wrong: nonlinear systems, a latch, and a clock"
  parameter Integer n = 3;
  input Real u(start=0);
  output Real i[n](each start=0);
  output Real ramp(start=0, fixed=true, max=1e3);
  discrete output Real latched(start=0, fixed=true);
  output Real ticks = hold(count);
  Real v[n](each start=0.5), count(start=0);
  Real power = (400 + 0.1*ramp)*ramp;
equation
  for k in 1:n loop
    u = 100*k*i[k] + v[k];
    i[k] = 1e-12*(exp(v[k]/0.026) - 1);
  end for;
  der(ramp) = 2000;
  when power > 50e3 then
    latched = ramp;
  end when;
  count = previous(count) + sign(sample(ramp, Clock(0.03)) + 1);
end Exported;
