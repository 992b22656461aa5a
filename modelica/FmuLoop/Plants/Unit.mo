within FmuLoop.Plants;
model Unit "A supply, a three-phase bridge and an LC filter"
  parameter Units.Voltage Udc "Supply voltage";
  parameter Units.Inductance Lf "Filter inductance";
  parameter Units.Resistance Rf "Resistance of a filter inductor";
  parameter Units.Capacitance Cf "Filter capacitance";
  input Units.Ratio command[3] "Commands of the legs";
  input Units.Scale Udc_scale "Factor on Udc";
  input Units.Scale Rf_scale "Factor on Rf";
  Interfaces.Plug terminal;
  replaceable Supplies.StiffSupply supply constrainedby Supplies.PartialSupply(U=Udc, scale=Udc_scale);
  replaceable Bridges.IdealBridge bridge constrainedby Bridges.PartialBridge(command=command);
  replaceable Networks.Filter filter constrainedby Networks.PartialFilter(L=Lf, R=Rf, C=Cf, R_scale=Rf_scale);
equation
  connect(supply.rail, bridge.rail);
  connect(bridge.plug, filter.bridge);
  connect(filter.terminal, terminal);
end Unit;
