within FmuLoop.Functions;
function phases "The three phases of a space phasor"
  input Real phasor[2];
  output Real abc[3];
algorithm
  abc := {phasor[1], phaseB(phasor[1], phasor[2]), phaseB(phasor[1], -phasor[2])};
  annotation(Inline=true);
end phases;
