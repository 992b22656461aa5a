within FmuLoop.Interfaces;
connector Pin "One conductor"
  Units.Voltage v "Potential";
  flow Units.Current i "Current into the component";
end Pin;
