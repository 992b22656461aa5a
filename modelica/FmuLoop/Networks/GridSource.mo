within FmuLoop.Networks;
model GridSource "A balanced voltage; phase a is a cosine at time 0"
  input Units.Voltage voltage "Line-to-line RMS voltage";
  input Units.Frequency frequency "Frequency";
  input Units.Angle phase "Shift of phase";
  output Units.Voltage v[2] "Space phasor";
protected
  constant Real pi = 2*asin(1.0);
  Real unit[2](start={1, 0}, each fixed=true) "A turning phasor, which unlike an angle keeps the plant linear";

  function shifted
    input Real x, y, amplitude, phase;
    output Real alpha = amplitude*x;
    output Real beta = amplitude*y;
  algorithm
    if phase <> 0 then
      alpha := amplitude*(x*cos(phase) - y*sin(phase));
      beta := amplitude*(x*sin(phase) + y*cos(phase));
    end if;
  end shifted;
equation
  der(unit) = 2*pi*frequency*{-unit[2], unit[1]};
  (v[1], v[2]) = shifted(unit[1], unit[2], sqrt(2/3)*voltage, phase);
end GridSource;
