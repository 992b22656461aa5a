within FmuLoop.Bridges;
model RealLeg "With device drops and diodes: command 1 is upper on, 0 lower on, 0.5 both off"
  extends PartialLeg;
  parameter Units.Voltage V_on(min=0) "Threshold voltage of a switch or diode";
  parameter Units.Resistance R_on "Slope resistance of a switch or diode";
  parameter Units.Current I_smooth(min=1e-6) "Current within which the diodes hand over gradually";
protected
  final parameter Real per_I(unit="1/A") = 1/I_smooth;
  Units.Ratio inward = Functions.smoothSign(per_I*terminal.i) "1 while current flows into the midpoint";
equation
  share = noEvent(if command > 0.75 then 1 elseif command < 0.25 then 0 else 0.5*(1 + inward));
  drop = -V_on*inward - R_on*terminal.i;
end RealLeg;
