package Extended "Models that extend plants of the library"
  model Drive
    extends FmuLoop.Plants.PMSM;
  end Drive;

  model DetailedDrive
    extends FmuLoop.Plants.DetailedPMSM;
  end DetailedDrive;

  model Grandchild
    extends DetailedDrive;
  end Grandchild;
end Extended;
