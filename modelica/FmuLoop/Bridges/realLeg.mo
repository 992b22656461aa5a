within FmuLoop.Bridges;
function realLeg "A leg with diodes and device drops"
  input Units.Ratio command "1 upper on, 0 lower on, 0.5 both off";
  input Units.Voltage u "Voltage of the positive rail";
  input Units.Current i "Current out of the midpoint";
  input Units.Voltage V_on;
  input Units.Resistance R_on;
  input Real per_I(unit="1/A");
  output Units.Voltage v "Voltage of the midpoint";
  output Units.Current drawn "Current from the positive rail";
protected
  Real outward = Functions.smoothSign(per_I*i);
  Real share = if command > 0.75 then 1 elseif command < 0.25 then 0 else 0.5*(1 - outward);
algorithm
  v := share*u - V_on*outward - R_on*i;
  drawn := share*i;
end realLeg;
