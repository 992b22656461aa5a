within FmuLoop.Interfaces;
connector Plug "Three conductors with no neutral, as an alpha-beta space phasor"
  Units.Voltage v[2] "Voltage";
  flow Units.Current i[2] "Current into the component";
end Plug;
