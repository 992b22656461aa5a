package FmuLoop "Drives and grid converters, made to be evaluated in tens of nanoseconds"
  annotation(Documentation(info="<html>
<p>The package needs no other library. Its pins and flanges connect to those of the Modelica Standard Library.</p>
<p>Three-phase quantities are space phasors with the phases' amplitude (alpha on phase a); there is no neutral wire.
No component raises an event or leaves an algebraic system to solve.</p>
</html>"));
end FmuLoop;
