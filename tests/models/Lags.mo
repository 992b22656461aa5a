model Lags "Smooth and without time, so that it may be stepped exactly"
  parameter Real tau = 1;
  parameter Real coupling = 0;
  input Real u(start=0);
  output Real lag(start=0, fixed=true);
  output Real cubic(start=0, fixed=true);
equation
  der(lag) = (u - lag)/tau;
  der(cubic) = coupling*max(min(u, 1), 0)*(u - cubic - cubic^3);
end Lags;
