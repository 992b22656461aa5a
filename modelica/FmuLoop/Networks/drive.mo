within FmuLoop.Networks;
function drive "The slope of a switched RL branch's current, if the bus at its end were at 0 V"
  input Real y(unit="1/H") "Inverse inductance; 0 while the switch is open";
  input Units.Voltage e "Voltage at the other end, less the resistive drop";
  input Units.Current i;
  output Real slope(unit="A/s");
protected
  constant Real quench(unit="1/s") = 1e4 "How fast an opened switch ends its current";
algorithm
  // The decay stops short of subnormal numbers, which would slow every later step.
  slope := noEvent(if y > 0 then y*e elseif abs(i) > 1e-30 then -quench*i else 0);
  annotation(Inline=true);
end drive;
