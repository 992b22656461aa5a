within FmuLoop.Machines;
model DCMachine "Separately excited, starting at its rated field"
  parameter Units.Resistance Ra "Armature resistance";
  parameter Units.Inductance La "Armature inductance";
  parameter Real K(unit="V.s/rad", min=0) "Machine constant at rated field";
  parameter Units.Resistance R_field(min=1e-9) "Field resistance";
  parameter Units.Inductance L_field "Field inductance";
  parameter Units.Voltage U_field(min=1e-6) "Rated field voltage";
  input Units.Scale Ra_scale = 1 "Factor on Ra";
  input Units.Scale K_scale = 1 "Factor on K";
  Interfaces.Pin p "Positive end of the armature";
  Interfaces.Pin n "Negative end of the armature";
  Interfaces.Pin field "Field winding, whose other end is grounded";
  Interfaces.Flange flange "Rotor";
  Units.Current current(start=0, fixed=true, nominal=10, stateSelect=StateSelect.always) "Armature current";
  Units.Current field_current(stateSelect=StateSelect.always) "Field current";
protected
  final parameter Real per_La(unit="1/H") = 1/La;
  final parameter Real per_L_field(unit="1/H") = 1/L_field;
  final parameter Units.Inductance M(min=0) = K*R_field/U_field "Machine constant for each ampere of field";
initial equation
  field_current = U_field/R_field;
equation
  p.i = current;
  n.i = -current;
  field.i = field_current;
  der(current) = per_La*(p.v - n.v - Ra*Ra_scale*current - M*K_scale*field_current*der(flange.phi));
  der(field_current) = per_L_field*(field.v - R_field*field_current);
  -flange.tau = M*K_scale*field_current*current;
end DCMachine;
