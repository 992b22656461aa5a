within FmuLoop.Bridges;
model IdealLeg "Lossless: a duty gives the mean voltage, and a command of 1 or 0 gives the ideal switch"
  extends PartialLeg;
equation
  share = noEvent(if command > 1 then 1 elseif command < 0 then 0 else command);
  drop = 0;
end IdealLeg;
