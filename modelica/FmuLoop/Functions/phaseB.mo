within FmuLoop.Functions;
function phaseB "Phase b of a space phasor; phase a is alpha itself, and phase c is phaseB(alpha, -beta)"
  input Real alpha;
  input Real beta;
  output Real b;
algorithm
  b := sqrt(3)/2*beta - 0.5*alpha;
  annotation(Inline=true);
end phaseB;
