"""Reading System Structure and Parameterization (SSP) packages, versions 1 and 2, as experiments."""
