within FmuLoop.Machines;
model SynchronousMachine "With constant inductances"
  extends PartialSynchronousMachine;
equation
  i_d = m_d;
  i_q = m_q;
end SynchronousMachine;
