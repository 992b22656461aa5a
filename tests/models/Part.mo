model Part "Up to four states of a linear network. The inputs are the network's other states"
  parameter Real A[4, 4] = zeros(4, 4);
  parameter Real B[4, 9] = zeros(4, 9);
  input Real u[9](each start=0);
  output Real x[4](each start=0, each fixed=true);
equation
  der(x) = A*x + B*u;
end Part;
