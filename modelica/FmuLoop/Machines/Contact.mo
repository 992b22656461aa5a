within FmuLoop.Machines;
model Contact "Brushes that lose nothing"
  Interfaces.Pin p;
  Interfaces.Pin n;
  input Units.Voltage drop = 0 "Voltage from p to n";
equation
  p.i + n.i = 0;
  p.v - n.v = drop;
end Contact;
