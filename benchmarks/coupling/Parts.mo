package Parts "Plants to connect"
  model Load "Viscous friction"
    parameter Real B = 0.02;
    input Real speed(start=0);
    output Real torque = B*speed;
  end Load;

  model Supply
    output Real v = 100*sin(100*3.141592653589793*time);
  end Supply;

  model Section "Of a cable: R and L in series, then C and G to earth"
    input Real v_in(start=0);
    input Real i_out(start=0);
    output Real i(start=0, fixed=true);
    output Real v(start=0, fixed=true);
  equation
    1e-3*der(i) = v_in - 0.5*i - v;
    100e-6*der(v) = i - 0.01*v - i_out;
  end Section;
end Parts;
