model Unsolvable "Has no solution once u is negative"
  input Real u(start=4);
  output Real y(start=1);
  Real x(start=0, fixed=true);
equation
  y^2 + sin(y)^2 = u;
  der(x) = y;
end Unsolvable;
