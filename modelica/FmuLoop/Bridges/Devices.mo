within FmuLoop.Bridges;
partial model Devices "The switches and diodes of a real bridge"
  parameter Units.Voltage V_on(min=0) "Threshold voltage of a switch or diode";
  parameter Units.Resistance R_on "Slope resistance of a switch or diode";
  parameter Units.Current I_smooth(min=1e-6) "Current within which the diodes hand over gradually";
protected
  final parameter Real per_I(unit="1/A") = 1/I_smooth;
  annotation(Documentation(info="<html>
<p>Each leg is given its state: 1 upper on, 0 lower on, 0.5 both off (dead time). With both off, the diodes
put the leg on the rail that opposes its current i. The sign of i is smoothed within ±I_smooth.</p>
<pre>
drop in a leg = V_on sign(i) + R_on i
</pre>
</html>"));
end Devices;
