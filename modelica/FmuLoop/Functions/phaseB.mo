within FmuLoop.Functions;
function phaseB "Phase b of a space phasor; phase a is alpha itself, and phase c is phaseB(alpha, -beta)"
  input Real alpha;
  input Real beta;
  output Real b;
algorithm
  // Kept as a product: omc's default optimiser (resolveLoops) takes the plain sums for b and c to be equal.
  b := 0.5*(sqrt(3)*beta - alpha);
  annotation(Inline=true);
end phaseB;
