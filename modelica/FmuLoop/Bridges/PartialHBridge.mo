within FmuLoop.Bridges;
partial model PartialHBridge "Two legs that switch in opposition (bipolar modulation)"
  input Units.Ratio command "Command of the positive leg";
  Interfaces.Pin rail "Positive rail";
  Interfaces.Pin p "Positive terminal";
  Interfaces.Pin n "Negative terminal";
end PartialHBridge;
