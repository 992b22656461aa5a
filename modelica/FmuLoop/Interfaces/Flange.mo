within FmuLoop.Interfaces;
connector Flange "A point on a shaft"
  Units.Angle phi "Angle";
  flow Units.Torque tau "Torque into the component";
end Flange;
