model Linear "Any linear system of six states"
  parameter Real A[6, 6] = zeros(6, 6);
  parameter Real B[6] = zeros(6);
  input Real u(start=0);
  output Real x[6](each start=0, each fixed=true);
equation
  der(x) = A*x + B*u;
end Linear;
