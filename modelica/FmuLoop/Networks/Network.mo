within FmuLoop.Networks;
model Network "Lines from n units to one bus, with its loads, and a breaker to the grid"
  parameter Integer n(min=1) "Number of units" annotation(Evaluate=true);
  parameter Units.Inductance L_line[n](each min=0) "Line inductances; 0 is allowed for a single unit";
  parameter Units.Resistance R_line[n] "Line resistances";
  parameter Units.Resistance R_load(min=1e-6) "Resistive load, each phase in star";
  parameter Units.Resistance R_unbalanced(min=1e-6) "Load between the phases b and c";
  parameter Units.Inductance L_inductive "Inductive load, each phase in star";
  parameter Units.Resistance R_inductive "Series resistance of the inductive load";
  parameter Units.Inductance Lg "Grid inductance";
  parameter Units.Resistance Rg "Grid resistance";
  parameter Units.Time T_min(min=1e-9) "Shortest time constant of the resistive load behind a line";
  input Units.Ratio line_breaker[n] = ones(n) "Above 0.5, the unit's line is closed";
  input Units.Scale load_scale "Number of resistive loads connected";
  input Units.Scale unbalanced_load_scale "Number of unbalanced loads connected";
  input Units.Scale inductive_load_scale "Number of inductive loads connected";
  input Units.Ratio breaker "Above 0.5, the grid is connected";
  input Units.Scale Zg_scale "Factor on Lg and Rg";
  input Units.Voltage v_source[2] "Voltage behind the grid's impedance";
  Interfaces.Plug unit[n] "Where the units connect";
  Units.Voltage v[2] "Bus voltage";
  Units.Current i_line[n, 2](each start=0, each fixed=true, each nominal=10) "Current in the lines' inductances";
  Units.Current i_inductive[2](each start=0, each fixed=true, each nominal=10) "Current of the inductive load";
  Units.Current i_grid[2](each start=0, each fixed=true, each nominal=10) "Current into the grid";
protected
  final parameter Real per_L[n](each unit="1/H") = {if L_line[k] > 0 then 1/L_line[k] else 0 for k in 1:n};
  final parameter Real per_L_inductive(unit="1/H") = 1/L_inductive;
  final parameter Real per_Lg(unit="1/H") = 1/Lg;
  final parameter Units.Conductance G_load = 1/R_load;
  final parameter Units.Conductance G_unbalanced[2] = {0, 2/R_unbalanced} "From b to c is the beta axis";
  Real y_line[n](each unit="1/H") = {noEvent(if line_breaker[k] > 0.5 then per_L[k] else 0) for k in 1:n};
  Units.Current drawn[2] "What the loads and the grid take";
  Real slope_inductive[2](each unit="A/s") = der(i_inductive);
  Real slope_grid[2](each unit="A/s") = der(i_grid);
equation
  for x in 1:2 loop
    (v[x], drawn[x], slope_inductive[x], slope_grid[x]) = busAxis(
      n == 1 and L_line[1] <= 0, unit[1].v[x], R_line[1],
      sum(i_line[:, x]), sum(y_line),
      sum(drive(y_line[k], unit[k].v[x] - R_line[k]*i_line[k, x], i_line[k, x]) for k in 1:n),
      G_load*load_scale + G_unbalanced[x]*unbalanced_load_scale,
      i_inductive[x], per_L_inductive*inductive_load_scale,
      noEvent(if inductive_load_scale > 0 then R_inductive/inductive_load_scale*i_inductive[x] else 0),
      i_grid[x], noEvent(if breaker > 0.5 then per_Lg/Zg_scale else 0), v_source[x] + Rg*Zg_scale*i_grid[x],
      T_min);
    for k in 1:n loop
      der(i_line[k, x]) = drive(y_line[k], unit[k].v[x] - R_line[k]*i_line[k, x] - v[x], i_line[k, x]);
      unit[k].i[x] = if n == 1 then drawn[x] else i_line[k, x];
    end for;
  end for;
end Network;
