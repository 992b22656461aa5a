within FmuLoop.Bridges;
function idealLeg "A lossless leg: a duty gives the mean, and a command of 1 or 0 gives the ideal switch"
  input Units.Ratio command;
  output Units.Ratio share "Share of the time for which the midpoint is on the positive rail";
algorithm
  share := noEvent(if command > 1 then 1 elseif command < 0 then 0 else command);
  annotation(Inline=true);
end idealLeg;
