within FmuLoop.Networks;
function busAxis "One axis of a bus that has no capacitance: its voltage, and what its loads and the grid do"
  input Boolean direct "Whether a capacitor feeds the bus through a resistance alone";
  input Units.Voltage v_direct;
  input Units.Resistance R_direct;
  input Units.Current i_lines "Sum of the lines' currents into the bus";
  input Real y_lines(unit="1/H") "Sum of the closed lines' inverse inductances";
  input Real drive_lines(unit="A/s") "Sum of the lines' drives";
  input Units.Conductance G "Resistive load";
  input Units.Current i_load "Current into the inductive load";
  input Real y_load(unit="1/H");
  input Units.Voltage drop_load "Resistive drop in the inductive load";
  input Units.Current i_grid "Current into the grid";
  input Real y_grid(unit="1/H");
  input Units.Voltage e_grid "Grid voltage, plus the resistive drop";
  input Units.Time T_min;
  output Units.Voltage v;
  output Units.Current drawn "What the loads and the grid take";
  output Real slope_load(unit="A/s");
  output Real slope_grid(unit="A/s");
protected
  Real drive_load = drive(y_load, -drop_load, i_load);
  Real drive_grid = drive(y_grid, -e_grid, i_grid);
  Real y = y_lines + y_load + y_grid;
  Real v_open "The voltage at which the inductors' currents would keep their sum";
algorithm
  if direct then
    v := if R_direct > 0 then (v_direct - R_direct*(i_load + i_grid))/(1 + R_direct*G) else v_direct;
  elseif G > y*T_min then
    v := (i_lines - i_load - i_grid)/G;
  elseif y > 0 then
    // A light load, or none: it gets the stray inductance that raises its time constant to T_min.
    v_open := (drive_lines - drive_load - drive_grid)/y;
    v := v_open + (i_lines - i_load - i_grid - G*v_open)/(y*T_min);
  else
    v := 0;
  end if;
  drawn := if direct then G*v + i_load + i_grid else i_lines;
  slope_load := drive_load + y_load*v;
  slope_grid := drive_grid + y_grid*v;
end busAxis;
