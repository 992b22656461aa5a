within FmuLoop.Bridges;
partial model PartialBridge "Three legs between the positive rail and the ground"
  input Units.Ratio command[3] "Commands of the legs a, b and c";
  Interfaces.Pin rail "Positive rail";
  Interfaces.Plug plug "AC side";
end PartialBridge;
