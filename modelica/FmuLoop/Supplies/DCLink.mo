within FmuLoop.Supplies;
model DCLink "A capacitor, charged through a resistance from a source with rectifier ripple"
  extends PartialSupply;
  parameter Units.Resistance R "Source resistance; 0 puts the source on the rail";
  parameter Units.Capacitance C "Capacitance";
  parameter Units.Voltage U_ripple(min=0) "Amplitude of the source's ripple";
  parameter Units.Frequency f_ripple "Frequency of the source's ripple";
  Units.Voltage source "Source voltage";
  Units.Voltage capacitor(nominal=100) "Capacitor voltage";
protected
  constant Real pi = 2*asin(1.0);
  final parameter Real rate(unit="1/s") = if R > 0 then 1/(R*C) else 0;
  final parameter Real per_C(unit="1/F") = if R > 0 then 1/C else 0;
initial equation
  capacitor = U*scale;
equation
  source = U*scale + U_ripple*sin(2*pi*f_ripple*time);
  der(capacitor) = rate*(source - capacitor) + per_C*rail.i;
  rail.v = noEvent(if R > 0 then capacitor else source);
  annotation(Documentation(info="<html>
<p>The bridge draws i_dc from a capacitor, which a supply with rectifier ripple charges.</p>
<pre>
C_dc du_dc/dt = (Udc + Udc_ripple sin(2π ripple_frequency t) - u_dc)/R_dc - i_dc
</pre>
</html>"));
end DCLink;
