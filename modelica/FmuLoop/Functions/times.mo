within FmuLoop.Functions;
function times "The complex product (a + jb)(c + jd)"
  input Real a, b, c, d;
  output Real re, im;
algorithm
  re := a*c - b*d;
  im := a*d + b*c;
end times;
