within FmuLoop.Networks;
model Filter "With constant inductors"
  extends PartialFilter;
equation
  der(i) = per_L*(bridge.v - R*R_scale*i - v);
end Filter;
