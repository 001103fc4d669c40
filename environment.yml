# The compiled stack. scripts/with-env installs the checkout, and the rest, on top with pip.
name: mpiscar
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - openmpi=5
  - mpi4py
  - petsc=3.26=real_*
  - slepc=3.26=real_*
  - petsc4py
  - slepc4py
  - libblas=*=*openblas
  - numpy
  - scipy
  - numba
