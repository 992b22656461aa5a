within FmuLoop.Functions;
function spacePhasor "The space phasor of three phases, without their common mode"
  input Real abc[3];
  output Real phasor[2];
algorithm
  phasor := {1/3*(2*abc[1] - abc[2] - abc[3]), 1/sqrt(3)*(abc[2] - abc[3])};
  annotation(Inline=true);
end spacePhasor;
