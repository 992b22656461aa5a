within FmuLoop.Networks;
function powerFlow "A source behind R + jX feeds a bus with the load G + jB and a breaker to the grid"
  input Units.Voltage E "Source voltage, the reference of phase";
  input Units.Angle angle "By which the source leads the grid";
  input Real R(unit="Ohm"), X(unit="Ohm");
  input Units.Conductance G, B;
  input Units.Ratio breaker "Closed above 0.5";
  input Units.Voltage U "Grid voltage";
  input Real Rg(unit="Ohm"), Xg(unit="Ohm");
  output Units.Power P;
  output Units.ReactivePower Q;
  output Units.Voltage V "Magnitude of the bus voltage";
  output Units.Ratio following = 1 "Derivative of the bus voltage's angle by the source's";
protected
  Real top_re = E, top_im = 0 "The bus voltage is top/bottom";
  Real bottom_re = 1 + G*R - B*X, bottom_im = G*X + B*R;
  Real v_re, v_im, square;
algorithm
  if breaker > 0.5 then
    (top_re, top_im) := Functions.times(U*cos(angle), -U*sin(angle), R, X);
    top_re := top_re + E*Rg;
    top_im := top_im + E*Xg;
    (bottom_re, bottom_im) := Functions.times(bottom_re, bottom_im, Rg, Xg);
    bottom_re := bottom_re + R;
    bottom_im := bottom_im + X;
    square := top_re^2 + top_im^2;
    following := if square > 0 then E*(Rg*top_re + Xg*top_im)/square else 0;
  end if;
  square := bottom_re^2 + bottom_im^2;
  (v_re, v_im) := Functions.times(top_re, top_im, bottom_re/square, -bottom_im/square);
  V := sqrt(v_re^2 + v_im^2);
  (P, Q) := Functions.times(E*(E - v_re), E*v_im, R/(R^2 + X^2), X/(R^2 + X^2));
end powerFlow;
