within FmuLoop.Functions;
function direction "Cosine and sine together, which the C compiler turns into one call"
  input Units.Angle angle;
  output Real cosine;
  output Real sine;
algorithm
  cosine := cos(angle);
  sine := sin(angle);
end direction;
