within FmuLoop.Supplies;
partial model PartialSupply "A DC supply whose negative rail is the ground"
  parameter Units.Voltage U(min=0) "Source voltage";
  input Units.Scale scale = 1 "Factor on the source voltage";
  Interfaces.Pin rail "Positive rail";
end PartialSupply;
