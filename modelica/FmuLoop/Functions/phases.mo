within FmuLoop.Functions;
function phases "The three phases of a space phasor"
  input Real phasor[2];
  output Real abc[3];
algorithm
  abc := {phasor[1], sqrt(3)/2*phasor[2] - 0.5*phasor[1], -sqrt(3)/2*phasor[2] - 0.5*phasor[1]};
  annotation(Inline=true);
end phases;
