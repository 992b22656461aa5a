within FmuLoop.Plants;
partial model PartialInverter "n units on one bus, with its loads and its grid"
  constant Integer n "Number of units";
  parameter Units.Inductance Lf = 2e-3 "Filter inductance";
  parameter Units.Resistance Rf = 0.05 "Resistance of a filter inductor";
  parameter Units.Capacitance Cf = 30e-6 "Filter capacitance, each phase in star";
  extends BridgeParameters(Udc=750, I_smooth=0.5);
  extends LinkParameters(C_dc=2e-3, ripple_frequency=300);
  parameter Units.Scale saturation = 0.1 "At I_sat, the incremental inductance is Lf/(1 + saturation)";
  parameter Units.Current I_sat(min=1e-6) = 21.5 "Current at which the saturation is stated";
  extends BusParameters;
  parameter Units.Resistance R_unbalanced(min=1e-6) = 43.32 "Load between the phases b and c";
  parameter Units.Inductance Lg = 5e-3 "Grid inductance";
  parameter Units.Resistance Rg = 0.2 "Grid resistance";
  parameter Units.Time T_min(min=1e-9) = 25e-6 "Shortest time constant of the resistive load behind a line";

  input Units.Scale unbalanced_load_scale(start=0) "Number of unbalanced loads connected";
  input Units.Ratio breaker(start=0) "1 connects the grid to the bus, 0 parts them";
  input Units.Scale Udc_scale(start=1) "Factor on Udc";
  input Units.Scale Rf_scale(start=1) "Factor on Rf";

  output Units.Voltage vb_a "Bus voltage of phase a";
  output Units.Voltage vb_b "Bus voltage of phase b";
  output Units.Voltage vb_c "Bus voltage of phase c";
  output Units.Voltage vg_a "Grid voltage of phase a, behind the grid's impedance";
  output Units.Voltage vg_b "Grid voltage of phase b, behind the grid's impedance";
  output Units.Voltage vg_c "Grid voltage of phase c, behind the grid's impedance";

  Unit unit[n](each Udc=Udc, each Lf=Lf, each Rf=Rf, each Cf=Cf, each Udc_scale=Udc_scale, each Rf_scale=Rf_scale);
  Networks.GridSource grid(voltage=grid_voltage, frequency=grid_frequency, phase=grid_phase);
  Networks.Network network(
    n=n, R_load=R_load, R_unbalanced=R_unbalanced, L_inductive=L_inductive, R_inductive=R_inductive,
    Lg=Lg, Rg=Rg, T_min=T_min, load_scale=load_scale, unbalanced_load_scale=unbalanced_load_scale,
    inductive_load_scale=inductive_load_scale, breaker=breaker, Zg_scale=Zg_scale, v_source=grid.v);
equation
  connect(unit.terminal, network.unit);
  {vb_a, vb_b, vb_c} = Functions.phases(network.v);
  {vg_a, vg_b, vg_c} = Functions.phases(grid.v);
  annotation(Documentation(info="<html>
<p>A unit is a two-level bridge with an LC filter. Each leg applies duty·Udc, with the duty limited to [0, 1];
when switched, the duty is the leg's state, 1 or 0. A line joins the filter to the bus, which carries the loads and
the breaker to the grid. In space phasors, with u the bridge's voltage and vb the bus voltage:</p>
<pre>
Lf di/dt = u - Rf i - v
Cf dv/dt = i - io
L_line dio/dt = v - R_line io - vb
Lg dig/dt = vb - Rg ig - vg,   while the breaker is closed
Σ io = vb load_scale/R_load + the inductive and unbalanced loads' currents + ig
</pre>
</html>"));
end PartialInverter;
