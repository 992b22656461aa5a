model Rectifier "A diode that conducts only briefly, a delay, and a state that starts in balance"
  output Real v(start=0, fixed=true);
  output Real late = delay(sin(20*time), 0.0333);
  output Real balanced;
  Real source = 325*sin(100*3.141592653589793*time);
equation
  1e-3*der(v) = (if source > v then (source - v)/0.1 else 0) - v/1000;
  der(balanced) = 3 - balanced;
initial equation
  der(balanced) = 0;
end Rectifier;
