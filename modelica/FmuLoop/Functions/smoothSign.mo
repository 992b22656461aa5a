within FmuLoop.Functions;
function smoothSign "The sign of x outside [-1, 1], joined inside with two continuous derivatives"
  input Real x;
  output Real y;
algorithm
  y := noEvent(if x > 1 then 1 elseif x < -1 then -1 else x*(1.875 + x*x*(0.375*x*x - 1.25)));
  annotation(Inline=true);
end smoothSign;
