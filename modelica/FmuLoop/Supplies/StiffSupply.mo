within FmuLoop.Supplies;
model StiffSupply "A voltage that no current moves"
  extends PartialSupply;
equation
  rail.v = U*scale;
end StiffSupply;
