within FmuLoop.Machines;
model Brushes "A pair of brushes, whose drop opposes the current"
  extends Contact(final drop=V*Functions.smoothSign(per_I*p.i));
  parameter Units.Voltage V(min=0) "Drop across both brushes";
  parameter Units.Current I_smooth(min=1e-6) "Current within which the drop changes sign";
protected
  final parameter Real per_I(unit="1/A") = 1/I_smooth;
  annotation(Documentation(info="<html>
<p>The brushes' drop opposes the armature current i.</p>
<pre>
drop = V_brush sign(i)
</pre>
</html>"));
end Brushes;
