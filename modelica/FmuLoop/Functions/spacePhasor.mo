within FmuLoop.Functions;
function spacePhasor "The space phasor of three phases, without their common mode"
  input Real a;
  input Real b;
  input Real c;
  output Real alpha;
  output Real beta;
algorithm
  alpha := 1/3*(2*a - b - c);
  beta := 1/sqrt(3)*(b - c);
end spacePhasor;
